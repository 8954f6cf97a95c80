"""The backend for `django.tasks`."""

import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from django.apps import apps
from django.core import checks
from django.tasks import Task as DjangoTask
from django.tasks import task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, InvalidTaskBackend, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone

from workqueue import CurrentTask, TaskNotFound
from workqueue.contrib.django.discovery import find_tasks
from workqueue.contrib.django.envelope import KEY, Calls, Envelope
from workqueue.contrib.django.queue import wq
from workqueue.contrib.django.results import (
    AnyTask,
    Result,
    add_history,
    change,
    new_result,
    result_for,
)
from workqueue.contrib.django.running import Run, handler_for
from workqueue.contrib.django.task import Task, options_of
from workqueue.contrib.django.transactions import open_transaction
from workqueue.errors import SetupError
from workqueue.settings import Settings

logger = logging.getLogger("workqueue")

_APP = "workqueue.contrib.django"
_DJANGO_HAS_ITS_OWN = {"name": "its function's path", "queue": "queue_name", "run_at": "run_after"}


class _Declared(NamedTuple):
    task: AnyTask
    calls: Calls
    sender: type


# By type. Django makes a backend for each thread, so they cannot be kept there.
_declared: dict[str, _Declared] = {}


class Backend(BaseTaskBackend):
    """Its OPTIONS are those of `@wq.task`, for all its tasks."""

    task_class = Task
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def validate_task(self, task: AnyTask) -> None:
        """Django calls this as soon as a task is declared."""
        super().validate_task(task)
        _refuse_twins(getattr(task, "call_options", {}))
        if task.module_path not in _declared:
            try:
                self._declare(task)
            except SetupError as error:
                raise InvalidTask(str(error)) from None

    def enqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        result, declared = new_result(task, "", args, kwargs), _declared[task.module_path]
        payload, names = declared.calls.pack(result.args, result.kwargs)
        backend = None if task.backend == declared.task.backend else task.backend
        options, run_at = dict(getattr(task, "call_options", {})), task.run_after
        if isinstance(parents := options.get("depends_on"), list | tuple):
            options["depends_on"] = [getattr(parent, "id", parent) for parent in parents]
        if envelope := msgspec.to_builtins(Envelope(names, backend, run_at)):
            options["metadata"] = {**options.get("metadata", {}), KEY: envelope}
        handle = wq.enqueue(
            task.module_path,
            payload,
            queue=task.queue_name,
            priority=task.priority or (0 if declared.task.priority else None),
            run_at=timezone.make_aware(run_at) if run_at and timezone.is_naive(run_at) else run_at,
            **options,
        )

        def announce() -> None:
            change(result, id=handle.id, enqueued_at=timezone.now())
            task_enqueued.send(type(self), task_result=result)

        change(result, id=handle.id)
        handle.when_queued(announce)
        return result

    def get_result(self, result_id: str) -> Result:
        try:
            info = wq.admin.get(str(result_id))
        except TaskNotFound:
            why = (
                ": a task is queued only once its transaction commits" if open_transaction() else ""
            )
            raise TaskResultDoesNotExist(f"{result_id}{why}") from None
        if info.type not in _declared:
            find_tasks()
        if info.type not in _declared:
            raise TaskResultDoesNotExist(result_id)
        result = result_for(_declared[info.type].task, info, info.payload)
        add_history(result, info)
        return result

    def check(self, **_: Any) -> list[checks.CheckMessage]:
        problem = checks.Error(f"Add {_APP!r} to INSTALLED_APPS.", id="workqueue.E001")
        return [] if apps.is_installed(_APP) else [problem]

    def _declare(self, task: AnyTask) -> None:
        given = {str(name).lower(): value for name, value in self.options.items()}
        for name in given.keys() & Settings.model_fields.keys():
            raise InvalidTaskBackend(
                f"{name} goes in the setting WORKQUEUE, not in TASKS's OPTIONS"
            )
        given = {"retries": 0, **given, **options_of(task.func)}  # Django's tasks run once
        _refuse_twins(given)
        calls = Calls(task.func, task.takes_context)
        if "key" in given and not calls.has(given["key"]):
            raise SetupError(
                f"{task.module_path}: key={given['key']!r} is not one of its arguments"
            )
        handler: Any = handler_for(task, type(self))
        handler.__signature__ = calls.handler_signature()
        given |= {"queue": task.queue_name, "priority": task.priority or None}
        wq.task(name=task.module_path, **given)(handler)
        _declared[task.module_path] = _Declared(task, calls, type(self))


def _refuse_twins(options: dict[str, Any]) -> None:
    for name in options.keys() & _DJANGO_HAS_ITS_OWN.keys():
        raise InvalidTask(f"one of Django's tasks takes {_DJANGO_HAS_ITS_OWN[name]}, not {name}")


def adopt_tasks(values: Iterable[Any]) -> None:
    """Has a worker serve every backend's QUEUES, and run the tasks that using() may move to one."""
    ours = [backend for backend in task_backends.all() if isinstance(backend, Backend)]
    wq.registry.queues = sorted({queue.lower() for backend in ours for queue in backend.queues})
    for task in [value for value in values if issubclass(type(value), DjangoTask)]:
        if not ours:
            logger.warning(
                "No worker runs %s, since TASKS lacks %s.Backend", task.module_path, _APP
            )
            return
        if task.module_path not in _declared:
            ours[0]._declare(task)


@wq.check
def _check_arguments(task_type: str, payload: dict[str, Any]) -> None:
    try:
        if declared := _declared.get(task_type):
            declared.calls.check(payload)
    except TypeError as error:
        raise ValueError(f"{task_type}: {error}") from None


@wq.on_failure
def _send_task_finished(task: CurrentTask, error: BaseException) -> None:
    """From here, so that a time-out or a crash sends it too."""
    if declared := _declared.get(task.type):
        Run(declared.task, declared.sender, task, task.payload).fail(error)
