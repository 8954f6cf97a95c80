"""Queues, workers, schedules and limits."""

from flask import Response

from workqueue.client.submit import TaskRequest, prepare
from workqueue.errors import InvalidInput
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.views import LimitInfo, QueueStats, ScheduleInfo, View, WorkerInfo
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service, read_body

routes = Routes()

_SCHEDULE = "/api/v1/schedules/<name>"
_LIMIT = "/api/v1/limits/<text:type>"


class Queues(View):
    queues: list[QueueStats]


class Workers(View):
    workers: list[WorkerInfo]


class Schedules(View):
    schedules: list[ScheduleInfo]


class Limits(View):
    limits: list[LimitInfo]


@routes.add(Route("GET", "/api/v1/queues/stats", {200: Queues}))
def queue_stats(service: Service) -> Response:
    """Counts for each queue."""
    return json_reply(Queues(queues=service.admin.queue_stats()))


@routes.add(Route("POST", "/api/v1/queues/<name>/pause", {200: QueueStats}, (400, 404)))
def pause_queue(service: Service, name: str) -> Response:
    """Stop every worker from taking this queue's tasks."""
    return json_reply(service.admin.pause(name))


@routes.add(Route("POST", "/api/v1/queues/<name>/resume", {200: QueueStats}, (400, 404)))
def resume_queue(service: Service, name: str) -> Response:
    """Let workers take this queue's tasks again."""
    return json_reply(service.admin.resume(name))


@routes.add(Route("GET", "/api/v1/workers", {200: Workers}))
def list_workers(service: Service) -> Response:
    """The live workers."""
    return json_reply(Workers(workers=service.admin.workers()))


@routes.add(Route("GET", "/api/v1/schedules", {200: Schedules}))
def list_schedules(service: Service) -> Response:
    """All schedules."""
    return json_reply(Schedules(schedules=service.admin.schedules.all()))


@routes.add(Route("GET", _SCHEDULE, {200: ScheduleInfo}, (404,)))
def get_schedule(service: Service, name: str) -> Response:
    """One schedule, with its next and last run."""
    return json_reply(service.admin.schedules.get(name))


@routes.add(Route("PUT", _SCHEDULE, {200: ScheduleInfo}, (400, 404, 409, 413), body=ScheduleSpec))
def put_schedule(service: Service, name: str) -> Response:
    """Set or replace a schedule."""
    spec = ScheduleSpec.parse(read_body())
    spec.task.queue = prepare(service.app.registry, TaskRequest.of(spec.task)).queue
    return json_reply(service.admin.schedules.put(name, spec))


@routes.add(Route("DELETE", _SCHEDULE, {204: None}, (404, 409)))
def delete_schedule(service: Service, name: str) -> Response:
    """Remove a schedule that was set here."""
    service.admin.schedules.delete(name)
    return Response(status=204)


@routes.add(Route("GET", "/api/v1/limits", {200: Limits}))
def list_limits(service: Service) -> Response:
    """All limits."""
    return json_reply(Limits(limits=service.admin.limits.all()))


@routes.add(Route("GET", _LIMIT, {200: LimitInfo}, (404,)))
def get_limit(service: Service, type: str) -> Response:
    """The limit on a type, or a shared limit by its name."""
    return json_reply(service.admin.limits.get(type))


@routes.add(Route("PUT", _LIMIT, {200: LimitInfo}, (400, 404, 413), body=LimitSpec))
def put_limit(service: Service, type: str) -> Response:
    """Set a limit, or override the one in the code."""
    spec = LimitSpec.parse(read_body())
    for task_type, handler in service.app.registry.handlers.items():
        is_limited = type in (task_type, handler.limit_name)
        if is_limited and spec.key and handler.arguments and not handler.arguments.has(spec.key):
            raise InvalidInput(f"key {spec.key!r} is not one of the arguments of {task_type}")
    return json_reply(service.admin.limits.put(type, spec))


@routes.add(Route("DELETE", _LIMIT, {204: None}, (404, 409)))
def delete_limit(service: Service, type: str) -> Response:
    """Remove a limit that was set here."""
    service.admin.limits.delete(type)
    return Response(status=204)
