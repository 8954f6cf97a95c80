"""Every error that WorkQueue raises, and the two that handlers raise to control a retry."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Self


class WorkQueueError(Exception):
    """The root of WorkQueue's errors. `code` is the stable name that the HTTP API gives.

    One that a database's commit raises has the ids of the tasks that were `not_queued`.
    """

    code = "error"
    not_queued: Sequence[str] = ()

    def at(self, where: str) -> Self:
        """The same error, saying which task of a batch or a file it is about."""
        return type(self)(f"{where}: {self}")


class InvalidInput(WorkQueueError, ValueError):
    """A task, schedule, limit or query that cannot be accepted. Nothing was changed."""

    code = "invalid"


class TooLarge(InvalidInput):
    code = "too_large"


class SetupError(WorkQueueError):
    """A setting, a target or a server that the program cannot start with."""

    code = "bad_setup"


class NotFound(WorkQueueError, LookupError):
    code = "not_found"


class TaskNotFound(NotFound):
    def __init__(self, task_id: str) -> None:
        super().__init__(task_id)
        self.task_id = task_id

    def __str__(self) -> str:
        return f"no task has the id {self.task_id!r}: it never existed or is no longer kept"


class Conflict(WorkQueueError):
    """The request does not fit the present state of things."""

    code = "conflict"


class RedisUnavailable(WorkQueueError):
    """Redis cannot be reached or cannot serve. `ids` names tasks that may exist all the same."""

    code = "redis_unavailable"
    may_have_run = False
    ids: Sequence[str] = ()


class RedisFull(RedisUnavailable):
    code = "redis_full"


class LoginRefused(RedisUnavailable):
    pass


class CommandRefused(RedisUnavailable):
    """Redis forbids a command or a key that WorkQueue needs, so waiting will not help."""


class KeyTaken(RedisUnavailable):
    """Another program has put something else under a key of ours, such as one queue's list."""


class NotReplicated(RedisUnavailable):
    code = "not_replicated"


class ScriptError(WorkQueueError):
    """One of WorkQueue's Lua scripts raised an error. That is a bug, so sending again is no use."""

    code = "script_error"


class TaskFailed(WorkQueueError):
    """A task failed for good, somewhere else. `traceback` is the remote one."""

    code = "task_failed"
    group: str | None = None  # the failure group of a map's child, or of a parent

    def __init__(self, error: str, traceback: str | None = None) -> None:
        super().__init__(error, traceback)
        self.error = error
        self.traceback = traceback

    def __str__(self) -> str:
        return f"{self.error}\n\n{self.traceback}" if self.traceback else self.error


class TaskCanceled(TaskFailed):
    code = "task_canceled"


class SkipRetry(WorkQueueError):
    """Raise this in a handler to fail the task for good, whatever retries it has left."""


class Retry(WorkQueueError):
    """Raise this in a handler to run again after `delay` seconds, or the usual backoff.

    With `count=False` the attempt uses up no retry. `pause_limit` holds back, for as long, every
    task that counts with this one: under each of its limits, or under the one that it names.
    """

    def __init__(
        self,
        message: str = "the handler asked for a retry",
        *,
        delay: float | timedelta | None = None,
        count: bool = True,
        pause_limit: bool | str = False,
    ) -> None:
        super().__init__(message)
        if isinstance(message, int | float | timedelta):
            raise InvalidInput(f"the wait goes by name, as in Retry(delay={message!r})")
        if isinstance(delay, timedelta):
            delay = delay.total_seconds()
        if delay is not None and not math.isfinite(float(delay)):
            raise InvalidInput(f"delay must be a number of seconds, not {delay}")
        # A wait worked out from a deadline is negative once that has passed.
        self.delay = None if delay is None else max(float(delay), 0)
        self.count = count
        self.pause_limit = pause_limit
