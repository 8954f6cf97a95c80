"""The view of a task that handlers and hooks get."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, overload

from workqueue.client.context import Attempt, running_attempt
from workqueue.client.function import Enqueuer
from workqueue.client.workflow.maps import Child, Items, run_amap, run_map
from workqueue.client.workflow.run import Workflow
from workqueue.client.workflow.steps import StepRun
from workqueue.client.workflow.waits import Wait
from workqueue.errors import InvalidInput, TaskFailed, WorkQueueError
from workqueue.model.jsontext import load_json, write_json
from workqueue.model.text import shorten
from workqueue.store import failure_in

_MAX_PROGRESS_MESSAGE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)


class CurrentTask:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @property
    def id(self) -> str:
        return self._attempt.entry.id

    @property
    def type(self) -> str:
        return self._attempt.entry.type

    @property
    def queue(self) -> str:
        return self._attempt.claim.queue

    @property
    def priority(self) -> int:
        return self._attempt.entry.priority or 0

    @property
    def worker(self) -> str:
        return self._attempt.claim.host.worker_id

    @property
    def created_at(self) -> datetime:
        entry = self._attempt.entry
        return _EPOCH + timedelta(milliseconds=entry.created or entry.ready_at // 1000)

    @property
    def payload(self) -> dict[str, Any]:
        return dict(load_json(self._attempt.entry.payload))

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(load_json(self._attempt.entry.metadata or b"{}"))

    @property
    def attempt(self) -> int:
        """1 for the first run."""
        return self._attempt.entry.attempts + 1

    @property
    def retries(self) -> int:
        """How many more attempts may follow this one."""
        return self._attempt.retries

    @property
    def parents(self) -> list[Any]:
        """The results of the tasks in `depends_on`, in that order.

        With `allow_failure`, one that did not complete has a TaskFailed in its place.
        """
        outcomes = map(bytes, self._attempt.entry.parent_results or ())
        return [failure_in(outcome) or load_json(outcome) for outcome in outcomes]

    @property
    def canceled(self) -> bool:
        """True once this attempt was canceled or timed out; its result will be ignored."""
        return self._attempt.canceled

    @property
    def stopping(self) -> bool:
        """True once the worker is shutting down, which is the time to checkpoint."""
        return self._attempt.claim.host.stopping

    def progress(self, fraction: float, message: str | None = None) -> None:
        """Say how far the task has got, from 0 to 1. It never blocks."""
        if not 0 <= fraction <= 1:
            raise InvalidInput(f"progress must be from 0 to 1, not {fraction}")
        text = None if message is None else shorten(str(message), _MAX_PROGRESS_MESSAGE)
        progress = write_json({"fraction": float(fraction), "message": text}, "progress").decode()
        self._attempt.claim.host.report_progress(self._attempt, progress)

    def step[**P, R](
        self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call the function and store its result. Later runs get that, without the call."""
        result: R = StepRun(Workflow.of(self._attempt), name, function).run(*args, **kwargs)
        return result

    def sleep(self, name: str, seconds: float | timedelta) -> None:
        """Give up the thread. When the time is over, the handler runs again from the top."""
        Wait(Workflow.of(self._attempt), "sleep", name, seconds).run()

    def receive(self, name: str, timeout: float | timedelta | None = None) -> Any:
        """The next signal of this name, waited for as in sleep(). Raises TimeoutError."""
        return Wait(Workflow.of(self._attempt), "receive", name, timeout).run()

    @overload
    def map[R](
        self,
        name: str,
        task: Enqueuer[..., R],
        items: Items,
        *,
        allow_failure: Literal[False] = ...,
    ) -> list[R]: ...
    @overload
    def map[R](
        self, name: str, task: Enqueuer[..., R], items: Items, *, allow_failure: bool
    ) -> list[R | TaskFailed]: ...
    @overload
    def map(
        self, name: str, task: str, items: Items, *, allow_failure: bool = ...
    ) -> list[Any]: ...
    def map(self, name: str, task: Child, items: Items, *, allow_failure: bool = False) -> Any:
        """Enqueue a task for each mapping of arguments, and wait for all the results."""
        return run_map(Workflow.of(self._attempt), name, task, items, allow_failure)

    @overload
    async def astep[**P, R](
        self, name: str, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    @overload
    async def astep[**P, R](
        self, name: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...
    async def astep(
        self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """A function that is not async runs on a thread."""
        return await StepRun(Workflow.of(self._attempt), name, function).arun(*args, **kwargs)

    def asleep(self, name: str, seconds: float | timedelta) -> Coroutine[Any, Any, None]:
        return Wait(Workflow.of(self._attempt), "sleep", name, seconds).arun()

    def areceive(
        self, name: str, timeout: float | timedelta | None = None
    ) -> Coroutine[Any, Any, Any]:
        return Wait(Workflow.of(self._attempt), "receive", name, timeout).arun()

    @overload
    async def amap[R](
        self,
        name: str,
        task: Enqueuer[..., R],
        items: Items,
        *,
        allow_failure: Literal[False] = ...,
    ) -> list[R]: ...
    @overload
    async def amap[R](
        self, name: str, task: Enqueuer[..., R], items: Items, *, allow_failure: bool
    ) -> list[R | TaskFailed]: ...
    @overload
    async def amap(
        self, name: str, task: str, items: Items, *, allow_failure: bool = ...
    ) -> list[Any]: ...
    async def amap(
        self, name: str, task: Child, items: Items, *, allow_failure: bool = False
    ) -> Any:
        return await run_amap(Workflow.of(self._attempt), name, task, items, allow_failure)


def current_task() -> CurrentTask:
    """The task that this handler or hook is running for."""
    attempt = running_attempt.get(None)
    if attempt is None:
        raise WorkQueueError("current_task() was called outside a running task")
    return CurrentTask(attempt)
