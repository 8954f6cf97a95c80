"""Handlers that wait in result() for another task, which may need the very slots that they hold."""

import logging
from collections import defaultdict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from itertools import islice
from time import monotonic
from typing import NamedTuple

from workqueue.client.context import Attempt
from workqueue.errors import SkipRetry
from workqueue.model.text import one_line
from workqueue.store import News, Session, Store
from workqueue.store.protocol import IDS_PER_STEP, Clash, decode_type
from workqueue.worker.dispatcher import NEVER, Dispatcher

logger = logging.getLogger("workqueue")

_HURRY_PAUSE = 1.0
_WARN_AFTER = 10.0
_BLOCKED_TOO_LONG = 3.0


class _Wait(NamedTuple):
    """It has no attempt if it is on a thread that some handler has started."""

    attempt: Attempt | None
    task_id: str
    since: float


def _fail(future: Future[News], cause: str) -> None:
    with suppress(InvalidStateError):
        future.set_exception(SkipRetry(cause))


class Waiters:
    """It belongs to the worker's loop. It moves awaited tasks ahead, and has pools lend slots."""

    def __init__(self, store: Store, session: Session, dispatcher: Dispatcher) -> None:
        self._store = store
        self._session = session
        self._dispatcher = dispatcher
        self._waits: dict[Future[News], _Wait] = {}
        self._to_hurry: dict[Future[News], _Wait] = {}
        self._hurry_all_at = 0.0
        self._warned_of: set[str] = set()
        self.due = NEVER

    def attempts(self) -> set[Attempt]:
        return {wait.attempt for wait in self._waits.values() if wait.attempt}

    def add(self, attempt: Attempt | None, task_id: str, future: Future[News]) -> None:
        self._waits[future] = self._to_hurry[future] = _Wait(attempt, task_id, monotonic())
        self.due = 0

    def remove(self, future: Future[News]) -> None:
        self._waits.pop(future, None)
        self._to_hurry.pop(future, None)
        self.due = 0

    def tend(self, now: float) -> None:
        if now >= self._hurry_all_at and not self._to_hurry:  # one may have become pending since
            self._to_hurry, self._hurry_all_at = dict(self._waits), now + _HURRY_PAUSE
        if some := dict(islice(self._to_hurry.items(), IDS_PER_STEP)):
            self._hurry(some, now)
        self.due = 0 if self._to_hurry else self._hurry_all_at if self._waits else NEVER
        known, unknown = self.attempts(), sum(not wait.attempt for wait in self._waits.values())
        for name, pool in self._dispatcher.pools.items():
            running = set(pool.running.copy())
            waiting = len(running & known) + (0 if name == "process" else unknown)
            self.due = min(self.due, pool.lend(min(waiting, len(running)), now))

    def _hurry(self, waits: dict[Future[News], _Wait], now: float) -> None:
        ids = {
            future: (attempt.entry.id if attempt else "", task_id)
            for future, (attempt, task_id, _) in waits.items()
        }
        clashes = {(c.waiter, c.awaited): c for c in self._session.hurry(list(ids.values()))}
        holders: defaultdict[str, set[str]] = defaultdict(set)
        for future, wait in waits.items():
            del self._to_hurry[future]
            if wait.attempt is None:
                continue
            if wait.attempt.canceled:
                future.cancel()  # or its thread would keep its limit's slot
            elif clash := clashes.get(ids[future]):
                holders[clash.bucket].add(clash.waiter)
                is_certain = len(holders[clash.bucket]) >= clash.max_running
                self._tell_of(clash, future, now - wait.since, is_certain)
            elif self._blocks_the_loop_for(wait):
                problem = f"result() blocks the event loop that task {wait.task_id} needs"
                _fail(future, f"{problem}; in an async handler, use `await handle.aresult()`")

    def _blocks_the_loop_for(self, wait: _Wait) -> bool:
        """By now no other worker has taken that task either."""
        stalls = self._dispatcher.stalls
        if stalls.blocker is not wait.attempt or stalls.blocked_for < _BLOCKED_TOO_LONG:
            return False
        return any(
            task.state == "pending" and self._dispatcher.pool_of(task.type).is_blocked
            for task in self._store.tasks.describe([wait.task_id], links=0)
        )

    def _tell_of(self, clash: Clash, future: Future[News], waited: float, is_certain: bool) -> None:
        problem = (
            f"task {clash.waiter} waits for task {clash.awaited}, which needs a slot of the limit "
            f"{one_line(decode_type(clash.limit))} that it holds itself"
        )
        if is_certain:
            _fail(future, f"{problem}, so that task could never start")
        elif waited > _WARN_AFTER and clash.limit not in self._warned_of:
            self._warned_of.add(clash.limit)
            logger.warning("Possible deadlock: %s. current_task().map() holds none.", problem)
