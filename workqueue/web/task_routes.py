"""Enqueueing, looking up and steering tasks."""

from flask import Response, request
from pydantic import Field

from workqueue.admin import TaskQuery
from workqueue.errors import InvalidInput
from workqueue.store.drafts import MAX_BATCH_BYTES, digest
from workqueue.store.wire import NewTask
from workqueue.task import ENDED_STATES, NAME_PATTERN, TaskBatch, TaskSpec
from workqueue.tracing import valid_traceparent
from workqueue.validation import InputModel
from workqueue.views import TaskInfo, TaskPage, View
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service, read_body, read_query

routes = Routes()

_CREATE_ERRORS = (400, 409, 413)


class TaskId(View):
    id: str


class TaskIds(View):
    ids: list[str]


class WaitQuery(InputModel):
    wait: float = Field(0, ge=0, le=30, description="Seconds to wait for the task to end.")
    progress: bool = Field(False, description="Stop waiting when it reports progress, too.")


def _idempotency_key() -> str | None:
    key = request.environ.get("HTTP_IDEMPOTENCY_KEY", "").strip().strip('"')
    if not key:
        return None
    return key if NAME_PATTERN.fullmatch(key) else digest(key.encode())


def _trace() -> str | None:
    return valid_traceparent(request.environ.get("HTTP_TRACEPARENT"))


def _draft(service: Service, spec: TaskSpec, trace: str | None) -> NewTask:
    service.check(spec.type, spec.payload)
    return service.app.draft(spec, trace)


def _read_task(service: Service) -> NewTask:
    spec, key = TaskSpec.parse(read_body()), _idempotency_key()
    if key:
        if spec.id not in (None, key):
            raise InvalidInput("id and the Idempotency-Key header differ; give only one")
        spec.id = key
    return _draft(service, spec, _trace())


@routes.add(
    Route("POST", "/enqueue", {200: TaskId}, _CREATE_ERRORS, body=TaskSpec, without_redis=500)
)
def enqueue(service: Service) -> Response:
    """Enqueue a task and get its id."""
    return json_reply({"id": service.app.store.tasks.enqueue_one(_read_task(service)).ids[0]})


@routes.add(
    Route("POST", "/api/v1/tasks", {201: TaskInfo, 200: TaskInfo}, _CREATE_ERRORS, body=TaskSpec)
)
def create_task(service: Service) -> Response:
    """Enqueue a task. 200 gives the one that already has its id or its unique key."""
    enqueued = service.app.store.tasks.enqueue_one(_read_task(service), describe=True)
    location = {"Location": f"/api/v1/tasks/{enqueued.ids[0]}"}
    return json_reply(enqueued.first, 201 if enqueued.created else 200, location)


@routes.add(Route("POST", "/api/v1/tasks/batch", {201: TaskIds}, _CREATE_ERRORS, body=TaskBatch))
def create_tasks(service: Service) -> Response:
    """Enqueue up to 1,000 tasks, all or none."""
    batch = TaskBatch.parse(read_body(MAX_BATCH_BYTES))
    key, trace = _idempotency_key(), _trace()
    tasks: list[NewTask] = []
    for index, spec in enumerate(batch.tasks):
        if key and spec.id is None:
            spec.id = f"{digest(key.encode())}.{index}"
        try:
            tasks.append(_draft(service, spec, trace))
        except InvalidInput as error:
            raise error.at(index) from None
    return json_reply({"ids": service.app.store.tasks.enqueue(tasks, atomic=True).ids}, 201)


@routes.add(Route("GET", "/api/v1/tasks", {200: TaskPage}, (400,), query=TaskQuery))
def list_tasks(service: Service) -> Response:
    """A page of tasks. It may be short, or empty, and still have a `next`."""
    return json_reply(service.admin.tasks(**read_query(TaskQuery).model_dump()))


@routes.add(Route("GET", "/api/v1/tasks/<id>", {200: TaskInfo}, (400, 404), query=WaitQuery))
def get_task(service: Service, id: str) -> Response:
    """One task. With too many others waiting, the answer comes at once, with Retry-After."""
    query = read_query(WaitQuery)
    if query.wait and service.waiters.acquire(blocking=False):
        try:
            return json_reply(service.admin.wait(id, query.wait, progress=query.progress))
        finally:
            service.waiters.release()
    task = service.admin.get(id)
    was_turned_away = query.wait and task.state not in ENDED_STATES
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
