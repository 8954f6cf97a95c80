"""Enqueueing, looking up and managing tasks."""

from typing import Annotated, Any

from flask import Blueprint, Response
from pydantic import Field, RootModel

from workqueue.admin import TaskQuery
from workqueue.client.submit import BY_INDEX, TaskRequest, submit
from workqueue.model.jsontext import read_json
from workqueue.model.task import ENDED_STATES, MAX_BATCH_BYTES, TaskBatch, TaskSpec
from workqueue.model.text import digest
from workqueue.model.validation import AsNumber, InputModel
from workqueue.model.views import TaskInfo, TaskPage
from workqueue.store import NewTask
from workqueue.web.api.openapi import Operation, view_of
from workqueue.web.api.waiting import wait_for_task
from workqueue.web.current import admin, mounted, url_for
from workqueue.web.reading import (
    read_body,
    read_bytes,
    read_idempotency_key,
    read_query,
    read_task,
    read_trace,
)
from workqueue.web.replies import json_reply

routes = Blueprint("tasks", __name__)

_CREATE_ERRORS = (400, 409, 413)
TaskIds = view_of("TaskIds", ids=list[str])
SignalReceipt = view_of("SignalReceipt", duplicate=bool)


class SignalValue(RootModel[Any]):
    """Any JSON. An empty body is null."""


class WaitQuery(InputModel):
    wait: Annotated[float, Field(ge=0, le=30), AsNumber] = Field(
        0, description="Seconds to wait for the task to end."
    )
    progress: bool = Field(False, description="Stop waiting when it reports progress, too.")


@routes.post("/api/v1/tasks")
@Operation({201: TaskInfo, 200: TaskInfo}, _CREATE_ERRORS, body=TaskSpec)
def create_task() -> Response:
    """Enqueue a task. 200 gives the one that already has its id or its unique key."""
    enqueued = submit(mounted().wq, [read_task()], describe=True)
    location = {"Location": url_for("api.tasks.get_task", id=enqueued.ids[0])}
    return json_reply(enqueued.first, 201 if enqueued.created else 200, location)


@routes.post("/api/v1/tasks/batch")
@Operation({201: TaskIds, 200: TaskIds}, _CREATE_ERRORS, body=TaskBatch)
def create_tasks() -> Response:
    """Enqueue up to 1,000 tasks, all or none. 200 means that all of them existed already."""
    specs = TaskBatch.parse(read_body(MAX_BATCH_BYTES)).tasks
    key, trace = read_idempotency_key(), read_trace()
    named_by_key = {i: f"{digest(key)}.{i}" for i, spec in enumerate(specs) if key and not spec.id}
    for index, task_id in named_by_key.items():
        specs[index].id = task_id

    def add_batch_size(prepared: list[NewTask]) -> None:
        """So that the same key on a longer or shorter batch is a conflict too."""
        for options in (prepared[index].options for index in named_by_key):
            options["fingerprint"] = digest(f"{options['fingerprint']} of {len(specs)}")

    tasks = [TaskRequest.of(spec, trace) for spec in specs]
    enqueued = submit(mounted().wq, tasks, BY_INDEX, atomic=True, before_storing=add_batch_size)
    return json_reply({"ids": enqueued.ids}, 201 if enqueued.created or not tasks else 200)


@routes.get("/api/v1/tasks")
@Operation({200: TaskPage}, (400,), query=TaskQuery)
def list_tasks() -> Response:
    """A page of tasks. It may be short, or empty, and still have a `next`."""
    return json_reply(admin().tasks(**read_query(TaskQuery).model_dump()))


@routes.get("/api/v1/tasks/<id>")
@Operation({200: TaskInfo}, (400, 404), query=WaitQuery)
def get_task(id: str) -> Response:
    """One task. With too many others waiting, the answer comes at once, with Retry-After."""
    query = read_query(WaitQuery)
    has_waited = not query.wait or wait_for_task(admin(), id, query.wait, progress=query.progress)
    task = admin().get(id)
    was_turned_away = not has_waited and task.state not in ENDED_STATES
    return json_reply(task, headers={"Retry-After": "1"} if was_turned_away else None)


@routes.post("/api/v1/tasks/<id>/cancel")
@Operation({200: TaskInfo, 202: TaskInfo}, (404, 409))
def cancel_task(id: str) -> Response:
    """Cancel a task. 202 means that it is running, and its worker is being told."""
    is_done = admin().apply("cancel", id)
    return json_reply(admin().get(id), 200 if is_done else 202)


@routes.post("/api/v1/tasks/<id>/retry")
@Operation({200: TaskInfo}, (404, 409))
def retry_task(id: str) -> Response:
    """Run a failed or canceled task again, or a delayed one now."""
    return json_reply(admin().retry(id))


@routes.post("/api/v1/tasks/<id>/signals/<workqueue_text:signal>")
@Operation({200: SignalReceipt}, (400, 404, 409, 413), body=SignalValue)
def signal_task(id: str, signal: str) -> Response:
    """Send the body to a task's receive(). It is kept until the task asks for it."""
    body = read_bytes()
    value = read_json(body) if body.strip() else None
    is_new = admin().signal(id, signal, value, id=read_idempotency_key())
    return json_reply({"duplicate": not is_new})


@routes.delete("/api/v1/tasks/<id>")
@Operation({204: None}, (404, 409))
def delete_task(id: str) -> Response:
    """Forget a task that is not running."""
    admin().delete(id)
    return Response(status=204)
