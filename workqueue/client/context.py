"""One run of a task, and the worker as seen from inside it."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, Protocol

from msgspec import Struct

from workqueue.client.registry import Handler
from workqueue.errors import TaskFailed
from workqueue.store import News
from workqueue.store.protocol import Entry, StepAnswer, StepCall
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.client.workflow.run import Workflow

Deliver = Callable[[StepAnswer], object]


class Host(Protocol):
    """The worker, as seen from inside a handler."""

    app: WorkQueue
    worker_id: str

    @property
    def stopping(self) -> bool: ...

    def report_progress(self, attempt: Attempt, progress: str) -> None: ...

    def report_log(self, attempt: Attempt, line: str) -> None: ...

    def send_step(self, attempt: Attempt, call: StepCall, deliver: Deliver) -> None:
        """`deliver` gets Redis's answer, on any thread."""

    def note_wait(self, attempt: Attempt | None, task_id: str, future: Future[News]) -> None:
        """A handler, or some other thread, waits for that task until the future is done."""


class Claim(Struct):
    """What one fetch's tasks from one queue share. `claimed_at` is Redis's time in microseconds;
    the other times are monotonic seconds.
    """

    host: Host
    token: str = ""
    claimed_at: int = 0
    received: float = 0
    start_by: float = 0
    promised_ms: int = 0
    queue: str = ""


class Failure(Struct):
    message: str
    kind: str
    traceback: str | None = None
    may_retry: bool = True
    uses_retry: bool = True
    is_cancel: bool = False
    runs_on: bool = False
    is_for_crash: bool = False
    is_deliberate: bool = False
    delay: float | None = None
    pause_limit: bool | str = False
    failed_maps: list[int] = []
    exception: BaseException | None = None
    error_type: str | None = None
    cause: str | None = None

    def as_exception(self) -> BaseException:
        """One from another process, or for a crash, has no exception of its own."""
        return self.exception or TaskFailed(self.message, self.traceback)


class Attempt(Struct, eq=False):
    """While it runs, its runner writes to it, and the loop only sets `canceled` or aborts it.

    `excused` is the seconds that do not count towards its time-out. It `is_revoked` while Redis
    has given its task to another run. The loop calls each of `on_abort` when it aborts it.
    One that was suspended has the numbers of the steps that it `awaits`; none, if it lost its task.
    """

    entry: Entry
    handler: Handler
    claim: Claim
    size: int = 0
    started: float = 0
    ended: float = 0
    result: str | None = None
    failure: Failure | None = None
    canceled: bool = False
    has_returned: bool = False
    has_raised: bool = False
    excused: float = 0
    waits_for_redis: bool = False
    waits_for_event_loop: bool = False
    is_revoked: bool = False
    progress: str | None = None
    log_lines: deque[str] | None = None
    is_news_posted: bool = False
    logged_error: BaseException | None = None
    on_abort: tuple[Callable[[], object], ...] = ()
    workflow: Workflow | None = None
    awaits: list[int] | None = None

    @property
    def retries(self) -> int:
        return (self.handler.options.retries or 0) if self.entry.inherit else self.entry.retries

    def option(self, name: str) -> Any:
        """A kept option: the task's own value, or else its handler's, or else None."""
        own = getattr(self.entry, name)
        return getattr(self.handler.options, name) if own is None else own


running_attempt: ContextVar[Attempt] = ContextVar("workqueue_attempt")
# The workers that run in this process, for the threads that handlers start, which have no context.
hosts: list[Host] = []


def note_wait(task_id: str, future: Future[News]) -> None:
    """Has the worker make room for the task that a handler waits for, if this is in one."""
    if future.done():
        return
    if attempt := running_attempt.get(None):
        attempt.claim.host.note_wait(attempt, task_id, future)
    elif threading.current_thread() is not threading.main_thread():
        for host in hosts:
            host.note_wait(None, task_id, future)


@contextmanager
def excused(attempt: Attempt) -> Iterator[None]:
    """The time that WorkQueue's own calls to Redis take does not count towards a time-out."""
    began, attempt.waits_for_redis = monotonic(), True
    try:
        yield
    finally:
        attempt.excused += monotonic() - began
        attempt.waits_for_redis = False
