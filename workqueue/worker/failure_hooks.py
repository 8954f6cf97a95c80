"""Running `on_failure` hooks, one at a time, without letting one hold anything up for long."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

from workqueue.client.context import Attempt
from workqueue.client.registry import Hook, name_of
from workqueue.store.protocol import Report
from workqueue.worker.failures import stack_of
from workqueue.worker.runtime import Runtime
from workqueue.worker.serial_executor import SerialExecutor

logger = logging.getLogger("workqueue")

# How long a failure's report waits for its hooks, and the next hook for the one before it.
_WAIT_SECONDS = 5.0
_NEVER = float("inf")


class _Call(NamedTuple):
    hook: Hook
    attempt: Attempt
    is_last: bool


class FailureHooks:
    """It belongs to the worker's loop.

    Hooks come before the report, so that a crash repeats them rather than losing them.
    """

    def __init__(
        self,
        hooks: list[Hook],
        runtime: Runtime,
        send: Callable[[Report, Attempt], None],
        on_loop: Callable[[Callable[[], None]], None],
    ) -> None:
        self._hooks = hooks
        self._runtime = runtime
        self._send = send
        self._on_loop = on_loop
        self._executor: SerialExecutor | None = None
        self._waiting: deque[_Call] = deque()
        self._current: _Call | None = None
        self._current_due = _NEVER
        self._unsent: dict[Attempt, tuple[Report, float]] = {}
        self._left_behind: list[threading.Thread] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._current or self._waiting)

    @property
    def due(self) -> float:
        return min(self._current_due, next((due for _, due in self._unsent.values()), _NEVER))

    def count_stuck(self) -> int:
        self._left_behind = [thread for thread in self._left_behind if thread.is_alive()]
        return len(self._left_behind)

    def add(self, report: Report, attempt: Attempt) -> None:
        """Sends the report of a final failure, after its hooks or when it has waited enough."""
        if not self._hooks:
            self._send(report, attempt)
            return
        self._unsent[attempt] = (report, monotonic() + _WAIT_SECONDS)
        for number, hook in enumerate(self._hooks, 1):
            self._waiting.append(_Call(hook, attempt, number == len(self._hooks)))

    def tend(self, now: float) -> None:
        """Call it after any heartbeat that is due, which says whose failure no longer counts."""
        if self._current and self._executor and now >= self._current_due:
            self._leave_behind(self._current, self._executor)
        while self._unsent and next(iter(self._unsent.values()))[1] <= now:
            self._report(next(iter(self._unsent)))
        while self._waiting and not self._current:
            call = self._waiting.popleft()
            if call.attempt.is_revoked and call.attempt in self._unsent:
                self._report(call.attempt)
                while self._waiting and self._waiting[0].attempt is call.attempt:
                    self._waiting.popleft()
                continue
            self._current, self._current_due = call, now + _WAIT_SECONDS
            self._executor = self._executor or SerialExecutor("failure-hooks")
            self._executor.add(partial(self._run, call))

    def close(self) -> None:
        if unmade := sum(call.attempt not in self._unsent for call in self._waiting):
            logger.error("%d calls of on_failure hooks were not made", unmade)
        if self._executor:
            self._executor.close()

    def _run(self, call: _Call) -> None:
        self._runtime.tell_of_failure(call.hook, call.attempt)
        self._on_loop(partial(self._end, call))

    def _end(self, call: _Call) -> None:
        if call is self._current:
            self._current, self._current_due = None, _NEVER
            if call.is_last:
                self._report(call.attempt)

    def _report(self, attempt: Attempt) -> None:
        if unsent := self._unsent.pop(attempt, None):
            self._send(unsent[0], attempt)

    def _leave_behind(self, call: _Call, executor: SerialExecutor) -> None:
        logger.error(
            "The hook %s has run for %g s for task %s; going on without it\n%s",
            name_of(call.hook),
            _WAIT_SECONDS,
            call.attempt.entry.id,
            stack_of(executor.thread),
        )
        call.attempt.canceled = True  # in case it is what blocks the event loop
        self._left_behind.append(executor.thread)
        executor.close()
        self._executor = None
        self._end(call)
