"""One run of a task, and the view of it that handlers and hooks get."""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import Any, Protocol

from msgspec import Struct

from workqueue.client.registry import Handler
from workqueue.errors import InvalidInput, WorkQueueError
from workqueue.model.jsontext import load_json, write_json
from workqueue.model.text import shorten
from workqueue.store.protocol import Entry

_MAX_PROGRESS_MESSAGE = 1000
_EPOCH = datetime.fromtimestamp(0, UTC)


class Host(Protocol):
    """The worker, as seen from inside a handler."""

    @property
    def stopping(self) -> bool: ...

    def report_progress(self, attempt: Attempt, progress: str) -> None: ...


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
    exception: BaseException | None = None


class Attempt(Struct, eq=False):
    """While it runs, its runner writes to it, and the loop only sets `canceled` or aborts it.

    `excused` is the seconds that do not count towards its time-out. It `is_revoked` while Redis
    has given its task to another run. The loop calls each of `on_abort` when it aborts it.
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
    excused: float = 0
    waits_for_redis: bool = False
    waits_for_event_loop: bool = False
    is_revoked: bool = False
    progress: str | None = None
    is_progress_posted: bool = False
    on_abort: tuple[Callable[[], object], ...] = ()

    @property
    def retries(self) -> int:
        return (self.handler.options.retries or 0) if self.entry.inherit else self.entry.retries

    def option(self, name: str) -> Any:
        """A kept option: the task's own value, or else its handler's, or else None."""
        own = getattr(self.entry, name)
        return getattr(self.handler.options, name) if own is None else own


running_attempt: ContextVar[Attempt] = ContextVar("workqueue_attempt")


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
        """The results of the tasks in `depends_on`, in that order."""
        return [load_json(result) for result in self._attempt.entry.parent_results or ()]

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


def current_task() -> CurrentTask:
    """The task that this handler or hook is running for."""
    attempt = running_attempt.get(None)
    if attempt is None:
        raise WorkQueueError("current_task() was called outside a running task")
    return CurrentTask(attempt)
