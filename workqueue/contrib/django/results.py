"""A task as Django's TaskResult."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.tasks import Task, TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone

from workqueue.contrib.django.envelope import Envelope

# Django's stubs make these generic, though Django does not.
type AnyTask = Task[..., Any]
type Result = TaskResult[..., Any]

_STATUS_OF = {
    "active": TaskResultStatus.RUNNING,
    "completed": TaskResultStatus.SUCCESSFUL,
    "failed": TaskResultStatus.FAILED,
    "canceled": TaskResultStatus.FAILED,
}


def local(moment: datetime | None) -> datetime | None:
    return moment if settings.USE_TZ or moment is None else timezone.make_naive(moment)


def change(result: Result, **fields: Any) -> None:
    """It is frozen, and Django's own backends change it in this way."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def new_result(task: AnyTask, task_id: str, args: Any, kwargs: Any) -> Result:
    return TaskResult(
        task=task,
        id=task_id,
        status=TaskResultStatus.READY,
        enqueued_at=None,
        started_at=None,
        finished_at=None,
        last_attempted_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def result_for(declared: AnyTask, stored: Any, payload: dict[str, Any]) -> Result:
    """`stored` is a CurrentTask or a TaskInfo."""
    envelope = Envelope.of(stored.metadata)
    used = {
        "priority": stored.priority or 0,
        "run_after": envelope.run_after,
        "backend": envelope.backend or declared.backend,
        "queue_name": declared.queue_name,
    }
    if stored.queue != declared.queue_name.lower():
        queues = declared.get_backend().queues
        used["queue_name"] = next((q for q in queues if q.lower() == stored.queue), stored.queue)
    task = declared
    if any(getattr(declared, name) != value for name, value in used.items()):
        # Not by using(), which would refuse a queue that has left the settings since.
        task = object.__new__(type(declared))
        for name in declared.__dataclass_fields__:
            object.__setattr__(task, name, used.get(name, getattr(declared, name)))
    result = new_result(task, stored.id, *envelope.unpack(payload))
    change(result, enqueued_at=local(stored.created_at))
    return result


def add_history(result: Result, info: Any) -> None:
    """Only the latest few attempts are kept, so the workers of any before them are unknown."""
    attempts = info.attempts
    result.worker_ids[:] = [""] * (attempts[0].number - 1 if attempts else 0)
    result.worker_ids.extend(attempt.worker for attempt in attempts)
    result.errors[:] = [
        _error(attempt.error_type, attempt.traceback or attempt.error)
        for attempt in attempts
        if attempt.error is not None
    ]
    if info.state == "canceled":
        result.errors.append(_error("workqueue.TaskCanceled", info.error))
    change(
        result,
        status=_STATUS_OF.get(info.state, TaskResultStatus.READY),
        started_at=local(attempts[0].started_at if attempts else None),
        last_attempted_at=local(attempts[-1].started_at if attempts else None),
        finished_at=local(info.ended_at),
        _return_value=info.result,
    )


def _error(class_path: str | None, traceback: str) -> TaskError:
    return TaskError(exception_class_path=class_path or "workqueue.TaskFailed", traceback=traceback)
