"""Queues, workers, types, schedules and limits."""

from flask import Blueprint, Response, request
from pydantic import Field

from workqueue.admin import TimingsQuery
from workqueue.client.submit import TaskRequest, prepare
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.validation import InputModel
from workqueue.model.views import (
    HistoryStats,
    LimitInfo,
    QueueStats,
    ScheduleInfo,
    TypeTimings,
    Workers,
)
from workqueue.store.protocol import split_level
from workqueue.web.api.openapi import Operation, view_of
from workqueue.web.current import admin, mounted
from workqueue.web.reading import read_body, read_query
from workqueue.web.replies import json_reply

routes = Blueprint("fleet", __name__)

_SCHEDULE = "/api/v1/schedules/<name>"
_LIMIT = "/api/v1/limits/<workqueue_text:type>"


class ValueQuery(InputModel):
    value: str | None = Field(None, min_length=1, description="Only this value of the limit's key.")


def _read_value() -> str | None:
    """An empty one is refused, not left out, or it would change the limit for every value."""
    return read_query(ValueQuery).value or request.args.get("value")


@routes.get("/api/v1/queues/stats")
@Operation({200: view_of("Queues", queues=list[QueueStats], history=HistoryStats)})
def queue_stats() -> Response:
    """Counts for each queue, and the size of the history."""
    return json_reply({"queues": admin().queue_stats(), "history": admin().history_stats()})


@routes.post("/api/v1/queues/<name>/pause")
@Operation({200: QueueStats}, (400, 404))
def pause_queue(name: str) -> Response:
    """Stop every worker from taking this queue's tasks."""
    return json_reply(admin().pause(name))


@routes.post("/api/v1/queues/<name>/resume")
@Operation({200: QueueStats}, (400, 404))
def resume_queue(name: str) -> Response:
    """Let workers take this queue's tasks again."""
    return json_reply(admin().resume(name))


@routes.get("/api/v1/workers")
@Operation({200: Workers})
def list_workers() -> Response:
    """The live workers, and those that died lately."""
    return json_reply(admin().fleet())


@routes.get("/api/v1/types")
@Operation({200: view_of("Types", types=list[TypeTimings])}, (400,), query=TimingsQuery)
def list_types() -> Response:
    """Each type's rate, failures, waits and run times, the slowest first."""
    return json_reply({"types": admin().types(**read_query(TimingsQuery).model_dump())})


@routes.get("/api/v1/schedules")
@Operation({200: view_of("Schedules", schedules=list[ScheduleInfo])})
def list_schedules() -> Response:
    """All schedules."""
    return json_reply({"schedules": admin().schedules.all()})


@routes.get(_SCHEDULE)
@Operation({200: ScheduleInfo}, (404,))
def get_schedule(name: str) -> Response:
    """One schedule, with its next and last run."""
    return json_reply(admin().schedules.get(name))


@routes.put(_SCHEDULE)
@Operation({200: ScheduleInfo}, (400, 404, 409, 413), body=ScheduleSpec)
def put_schedule(name: str) -> Response:
    """Set or replace a schedule."""
    spec = ScheduleSpec.parse(read_body())
    level = prepare(mounted().wq.registry, TaskRequest.of(spec.task)).queue
    spec.task.queue, priority = split_level(level)
    spec.task.priority = priority or spec.task.priority
    return json_reply(admin().schedules.put(name, spec))


@routes.delete(_SCHEDULE)
@Operation({204: None}, (404, 409))
def delete_schedule(name: str) -> Response:
    """Remove a schedule that was set here."""
    admin().schedules.delete(name)
    return Response(status=204)


@routes.get("/api/v1/limits")
@Operation({200: view_of("Limits", limits=list[LimitInfo])})
def list_limits() -> Response:
    """All limits."""
    return json_reply({"limits": admin().limits.all()})


@routes.get(_LIMIT)
@Operation({200: LimitInfo}, (404, 409))
def get_limit(type: str) -> Response:
    """The limit on a type, or a shared limit by its name."""
    return json_reply(admin().limits.get(type))


@routes.put(_LIMIT)
@Operation({200: LimitInfo}, (400, 404, 409, 413), body=LimitSpec, query=ValueQuery)
def put_limit(type: str) -> Response:
    """Set a limit, override the one in the code, or give one value of its key its own figures."""
    spec = LimitSpec.parse(read_body())
    mounted().wq.registry.check_override(type, spec)
    return json_reply(admin().limits.put(type, spec, value=_read_value()))


@routes.delete(_LIMIT)
@Operation({204: None}, (400, 404, 409), query=ValueQuery)
def delete_limit(type: str) -> Response:
    """Remove a limit, or a value's figures, that was set here."""
    admin().limits.delete(type, value=_read_value())
    return Response(status=204)
