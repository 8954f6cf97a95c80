"""Running one of Django's tasks, with its context and its signals."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from traceback import format_exception
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from workqueue import CurrentTask, RedisUnavailable, SkipRetry, TaskNotFound, current_task
from workqueue.contrib.django.queue import wq
from workqueue.contrib.django.results import AnyTask, add_history, change, result_for


def handler_for(declared: AnyTask, sender: type) -> Callable[..., Any]:
    def handler(**payload: Any) -> Any:
        run = Run(declared, sender, current_task(), payload)
        run.start()
        return run.succeed(run.call())

    async def async_handler(**payload: Any) -> Any:
        run = Run(declared, sender, task := current_task(), payload)
        # Each signal has Django's own receiver. Any other may use the database, and so needs a
        # thread, which costs five times the rest. So does looking up earlier attempts.
        if task.attempt > 1 or len(task_started.receivers) + len(task_finished.receivers) > 2:
            await sync_to_async(run.start)()
            return await sync_to_async(run.succeed)(await run.call())
        run.start()
        return run.succeed(await run.call())

    return async_handler if inspect.iscoroutinefunction(declared.func) else handler


class Run:
    """One attempt. A receiver that raises is logged by Django, and fails no task."""

    def __init__(
        self, declared: AnyTask, sender: type, task: CurrentTask, payload: dict[str, Any]
    ) -> None:
        self._sender = sender
        self._task = task
        self._result = result_for(declared, task, payload)

    def start(self) -> None:
        self._describe()
        task_started.send_robust(self._sender, task_result=self._result)

    def call(self) -> Any:
        result = self._result
        context = [TaskContext(task_result=result)] if result.task.takes_context else []
        return result.task.func(*context, *result.args, **result.kwargs)

    def succeed(self, returned: Any) -> Any:
        try:
            value = normalize_json(returned)
        except (TypeError, ValueError) as error:
            raise SkipRetry(f"the result is not JSON: {error}") from error
        if not self._task.canceled:
            self._finish(TaskResultStatus.SUCCESSFUL, _return_value=value)
        return value

    def fail(self, error: BaseException) -> None:
        """For good."""
        self._describe()
        class_path = f"{type(error).__module__}.{type(error).__qualname__}"
        traceback = "".join(format_exception(error))
        self._result.errors.append(TaskError(exception_class_path=class_path, traceback=traceback))
        try:
            raise error  # Django's receivers expect to find it in sys.exc_info()
        except BaseException:
            self._finish(TaskResultStatus.FAILED)

    def _describe(self) -> None:
        """Only a task that has run before has anything to look up."""
        result, task, now = self._result, self._task, timezone.now()
        change(result, started_at=now, last_attempted_at=now)
        result.worker_ids[:] = [*[""] * (task.attempt - 1), task.worker]
        if task.attempt > 1:
            with suppress(RedisUnavailable, TaskNotFound):
                add_history(result, wq.admin.get(task.id))
        change(result, status=TaskResultStatus.RUNNING)

    def _finish(self, status: TaskResultStatus, **fields: Any) -> None:
        change(self._result, status=status, finished_at=timezone.now(), **fields)
        task_finished.send_robust(self._sender, task_result=self._result)
