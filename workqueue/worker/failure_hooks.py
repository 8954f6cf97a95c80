"""Running `on_failure` hooks, one at a time, without letting one hold anything up for long."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from workqueue.client.context import Attempt
from workqueue.client.registry import Hook, name_of
from workqueue.store.protocol import Report
from workqueue.worker.failures import stack_of
from workqueue.worker.runtime import Runtime
from workqueue.worker.serial_executor import SerialExecutor

logger = logging.getLogger("workqueue")

_HUNG_AFTER = 5.0


class _Call(NamedTuple):
    hook: Hook
    attempt: Attempt
    is_last: bool


class FailureHooks:
    """It belongs to the worker's loop.

    Hooks come before the report, so that a crash repeats them rather than losing them. Only a
    hook that hangs lets the reports that are waiting go ahead of theirs.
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
        self.due = math.inf
        self._unsent: dict[Attempt, Report] = {}
        self._left_behind: list[threading.Thread] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._current or self._waiting)

    def count_stuck(self) -> int:
        self._left_behind = [thread for thread in self._left_behind if thread.is_alive()]
        return len(self._left_behind)

    def add(self, report: Report, attempt: Attempt) -> None:
        """Sends the report of a final failure, after its hooks."""
        if not self._hooks:
            self._send(report, attempt)
            return
        self._unsent[attempt] = report
        for number, hook in enumerate(self._hooks, 1):
            self._waiting.append(_Call(hook, attempt, number == len(self._hooks)))

    def tend(self, now: float) -> None:
        """Call it after any heartbeat that is due, which says whose failure no longer counts."""
        if self._current and self._executor and now >= self.due:
            self._leave_behind(self._current, self._executor)
        while self._waiting and not self._current:
            call = self._waiting.popleft()
            if call.attempt.is_revoked and call.attempt in self._unsent:
                self._report(call.attempt)
                while self._waiting and self._waiting[0].attempt is call.attempt:
                    self._waiting.popleft()
                continue
            self._current, self.due = call, now + _HUNG_AFTER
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
            self._current, self.due = None, math.inf
            if call.is_last:
                self._report(call.attempt)

    def _report(self, attempt: Attempt) -> None:
        if report := self._unsent.pop(attempt, None):
            self._send(report, attempt)

    def _leave_behind(self, call: _Call, executor: SerialExecutor) -> None:
        logger.error(
            "The hook %s has run for %g s for task %s; going on without it\n%s",
            name_of(call.hook),
            _HUNG_AFTER,
            call.attempt.entry.id,
            stack_of(executor.thread),
        )
        call.attempt.canceled = True  # in case it is what blocks the event loop
        self._left_behind.append(executor.thread)
        executor.close()
        self._executor = None
        self._end(call)
        for attempt in list(self._unsent):
            self._report(attempt)
