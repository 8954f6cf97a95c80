"""Enqueueing, looking up and managing tasks."""

from typing import Annotated

from flask import Response, request
from pydantic import Field

from workqueue.admin import TaskQuery
from workqueue.client.submit import BY_INDEX, TaskRequest, submit
from workqueue.client.tracing import valid_traceparent
from workqueue.errors import InvalidInput
from workqueue.model.fields import NAME_PATTERN
from workqueue.model.task import ENDED_STATES, MAX_BATCH_BYTES, TaskBatch, TaskSpec
from workqueue.model.text import digest
from workqueue.model.validation import AsNumber, InputModel
from workqueue.model.views import TaskInfo, TaskPage, View
from workqueue.store import NewTask
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service, read_body, read_query
from workqueue.web.waiting import wait_for_task

routes = Routes()

_CREATE_ERRORS = (400, 409, 413)


class TaskId(View):
    id: str


class TaskIds(View):
    ids: list[str]


class WaitQuery(InputModel):
    wait: Annotated[float, Field(ge=0, le=30), AsNumber] = Field(
        0, description="Seconds to wait for the task to end."
    )
    progress: bool = Field(False, description="Stop waiting when it reports progress, too.")


def _idempotency_key() -> str | None:
    header: str | None = request.environ.get("HTTP_IDEMPOTENCY_KEY")
    if header is None:
        return None
    # Granian hands over a header that is not ASCII as an empty one.
    key = header.strip(' \t"')
    if not key:
        raise InvalidInput("the Idempotency-Key header must be ASCII text, and not empty")
    return key if NAME_PATTERN.fullmatch(key) else digest(key)


def _trace() -> str | None:
    return valid_traceparent(request.environ.get("HTTP_TRACEPARENT"))


def read_task() -> TaskRequest:
    """The task in this request's JSON body. A bad one raises InvalidInput, which answers 400."""
    spec, key = TaskSpec.parse(read_body()), _idempotency_key()
    if key:
        if spec.id not in (None, key):
            raise InvalidInput("id and the Idempotency-Key header differ; give only one")
        spec.id = key
    return TaskRequest.of(spec, _trace())


@routes.add(
    Route("POST", "/enqueue", {200: TaskId}, _CREATE_ERRORS, body=TaskSpec, without_redis=500)
)
def enqueue(service: Service) -> Response:
    """Enqueue a task and get its id."""
    return json_reply({"id": service.app.submit(read_task()).id})


@routes.add(
    Route("POST", "/api/v1/tasks", {201: TaskInfo, 200: TaskInfo}, _CREATE_ERRORS, body=TaskSpec)
)
def create_task(service: Service) -> Response:
    """Enqueue a task. 200 gives the one that already has its id or its unique key."""
    enqueued = submit(service.app, [read_task()], describe=True)
    location = {"Location": f"/api/v1/tasks/{enqueued.ids[0]}"}
    return json_reply(enqueued.first, 201 if enqueued.created else 200, location)


@routes.add(
    Route(
        "POST", "/api/v1/tasks/batch", {201: TaskIds, 200: TaskIds}, _CREATE_ERRORS, body=TaskBatch
    )
)
def create_tasks(service: Service) -> Response:
    """Enqueue up to 1,000 tasks, all or none. 200 means that all of them existed already."""
    specs = TaskBatch.parse(read_body(MAX_BATCH_BYTES)).tasks
    key, trace = _idempotency_key(), _trace()
    named_by_key = {i: f"{digest(key)}.{i}" for i, spec in enumerate(specs) if key and not spec.id}
    for index, task_id in named_by_key.items():
        specs[index].id = task_id

    def add_batch_size(prepared: list[NewTask]) -> None:
        """So that the same key on a longer or shorter batch is a conflict too."""
        for options in (prepared[index].options for index in named_by_key):
            options["fingerprint"] = digest(f"{options['fingerprint']} of {len(specs)}")

    tasks = [TaskRequest.of(spec, trace) for spec in specs]
    enqueued = submit(service.app, tasks, BY_INDEX, atomic=True, before_storing=add_batch_size)
    return json_reply({"ids": enqueued.ids}, 201 if enqueued.created or not tasks else 200)


@routes.add(Route("GET", "/api/v1/tasks", {200: TaskPage}, (400,), query=TaskQuery))
def list_tasks(service: Service) -> Response:
    """A page of tasks. It may be short, or empty, and still have a `next`."""
    return json_reply(service.admin.tasks(**read_query(TaskQuery).model_dump()))


@routes.add(Route("GET", "/api/v1/tasks/<id>", {200: TaskInfo}, (400, 404), query=WaitQuery))
def get_task(service: Service, id: str) -> Response:
    """One task. With too many others waiting, the answer comes at once, with Retry-After."""
    query = read_query(WaitQuery)
    has_waited = not query.wait or wait_for_task(
        service.admin, id, query.wait, progress=query.progress
    )
    task = service.admin.get(id)
    was_turned_away = not has_waited and task.state not in ENDED_STATES
    return json_reply(task, headers={"Retry-After": "1"} if was_turned_away else None)


@routes.add(Route("POST", "/api/v1/tasks/<id>/cancel", {200: TaskInfo, 202: TaskInfo}, (404, 409)))
def cancel_task(service: Service, id: str) -> Response:
    """Cancel a task. 202 means that it is running, and its worker is being told."""
    is_done = service.admin.apply("cancel", id)
    return json_reply(service.admin.get(id), 200 if is_done else 202)


@routes.add(Route("POST", "/api/v1/tasks/<id>/retry", {200: TaskInfo}, (404, 409)))
def retry_task(service: Service, id: str) -> Response:
    """Run a failed or canceled task again, or a delayed one now."""
    return json_reply(service.admin.retry(id))


@routes.add(Route("DELETE", "/api/v1/tasks/<id>", {204: None}, (404, 409)))
def delete_task(service: Service, id: str) -> Response:
    """Forget a task that is not running."""
    service.admin.delete(id)
    return Response(status=204)
