"""The attempts that a worker holds, from their claim until they end."""

import logging
import sys
from collections.abc import Callable, Iterable
from time import monotonic

from msgspec import DecodeError

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, Claim, Failure
from workqueue.store.protocol import Pool as PoolName
from workqueue.store.protocol import decode_entry
from workqueue.worker.acks import Acks
from workqueue.worker.failures import log_failure
from workqueue.worker.horizon import Horizon
from workqueue.worker.pools.base import Pool, Post
from workqueue.worker.pools.child import AppLoader
from workqueue.worker.pools.coroutines import CoroutinePool
from workqueue.worker.pools.processes import ProcessPool
from workqueue.worker.pools.threads import ThreadPool
from workqueue.worker.runtime import Runtime
from workqueue.worker.stalls import StallMonitor
from workqueue.worker.start_window import StartWindow
from workqueue.worker.suspects import Suspects, failure_for_crash

logger = logging.getLogger("workqueue")

NEVER = float("inf")
# Stalls put a time-out off by no more than this, in case the attempt itself is their cause.
_MAX_EXCUSED = 300
_RECHECK = 0.05


class Dispatcher:
    """It belongs to the worker's loop, to which the pools send events through `post`."""

    def __init__(
        self,
        app: WorkQueue,
        runtime: Runtime,
        acks: Acks,
        post: Post,
        load_app: AppLoader | None,
        on_block: Callable[[], None],
    ) -> None:
        self._handlers = dict(app.registry.handlers)
        self.fallback = runtime.fallback
        self._acks = acks
        self._observers = runtime.observers
        settings = app.settings
        needed = {handler.pool for handler in (*self._handlers.values(), self.fallback)}
        self._has_children = load_app is not None
        self.pools: dict[PoolName, Pool] = {}
        if "thread" in map(self.pool_name, needed):
            self.pools["thread"] = ThreadPool(settings.concurrency, runtime, post)
        if "async" in needed:
            self.pools["async"] = CoroutinePool(settings.async_concurrency, runtime, post)
        if "process" in needed and load_app:
            size = settings.child_processes
            self.pools["process"] = ProcessPool(size, runtime, post, load_app)
        self._pool_for = {name: self.pools[self.pool_name(name)] for name in needed}

        self.held: set[Attempt] = set()
        self.suspects = Suspects(self.held)
        self.stalls = StallMonitor(self.pools.values(), runtime.event_loop, on_block)
        self._last_fetched: list[Attempt] = []
        self.allowance = sys.maxsize  # how many more tasks it may claim
        self.next_deadline = NEVER
        self.start_window = StartWindow()
        self.horizon = Horizon()

    def start(self) -> None:
        for pool in self.pools.values():
            pool.on_late_return = self._acks.add_late_return
            pool.start()
        self.stalls.start()

    def close(self) -> None:
        for pool in self.pools.values():
            pool.close()
        self.stalls.close()

    def pool_name(self, wanted: PoolName) -> PoolName:
        """With no way to load the application again, child processes' tasks run on threads."""
        return "thread" if wanted == "process" and not self._has_children else wanted

    def pool_of(self, task_type: str) -> Pool:
        return self._pool_for[self._handlers.get(task_type, self.fallback).pool]

    def stuck(self) -> list[Attempt]:
        """The aborted attempts whose handlers run on."""
        return [*pool.stuck() for pool in self.pools.values()]

    def accept(self, entries: list[bytes], claims: Iterable[Claim]) -> None:
        """They count as held from now, and start at the next dispatch()."""
        handlers, fallback = self._handlers, self.fallback
        for raw_entry, claim in zip(entries, claims, strict=True):
            try:
                entry = decode_entry(raw_entry)
            except (DecodeError, UnicodeDecodeError) as error:
                # The next heartbeat gives it back, which writes the entry afresh from its record.
                logger.warning("A list entry was altered and is being restored: %s", error)
                continue
            handler = handlers.get(entry.type, fallback)
            attempt = Attempt(entry, handler, claim, len(raw_entry))
            self.held.add(attempt)
            is_usual = not (
                entry.crashes or entry.invalid or (entry.declared and handler is fallback)
            )
            if is_usual or self._may_run(attempt):
                self._admit(attempt)

    def _admit(self, attempt: Attempt) -> None:
        if attempt.entry.timeout or attempt.handler.options.timeout:
            soonest = attempt.claim.received + attempt.option("timeout")
            self.next_deadline = min(self.next_deadline, soonest)
        pool = self._pool_for[attempt.handler.pool]
        pool.load += 1
        pool.arrived.append(attempt)

    def _may_run(self, attempt: Attempt) -> bool:
        entry = attempt.entry
        if entry.declared and attempt.handler is self.fallback:
            self._acks.release(attempt, needs_handler=True)
            return False
        invalid = entry.invalid and Failure(entry.invalid, "InvalidTask", may_retry=False)
        if failure := invalid or failure_for_crash(attempt):
            attempt.failure = failure
            log_failure(attempt, failure)
            self._observers.add_lost(attempt)
            self._acks.record([attempt])
            return False
        self.suspects.note(attempt)
        return True

    def dispatch(self) -> None:
        for pool in self.pools.values():
            if pool.arrived:
                self._watch_start(pool.arrived[-1])
                pool.dispatch()

    def _watch_start(self, last: Attempt) -> None:
        self._last_fetched.append(last)
        self.next_deadline = min(self.next_deadline, last.claim.received + self.horizon.patience)

    def collect(self, attempts: list[Attempt]) -> None:
        """Takes what the pools have finished with, started or not."""
        ran = [attempt for attempt in attempts if attempt.started]
        if len(ran) < len(attempts):
            late = [attempt for attempt in attempts if not attempt.started]
            self.start_window.note_miss(max(attempt.claim.promised_ms for attempt in late))
            self._give_back(late)
        for name, pool in self._pool_for.items():
            if ended := [attempt for attempt in ran if attempt.handler.pool == name]:
                pool.load, pool.ended = pool.load - len(ended), pool.ended + len(ended)
                pool.tune_prefetch(ended, self.horizon.seconds)
        if suspended := [attempt for attempt in ran if attempt.awaits is not None]:
            ran = [attempt for attempt in ran if attempt.awaits is None]
            for attempt in suspended:
                self._acks.suspend(attempt)
        if ran:
            self._acks.record(ran)
        if self._acks.has_paused_limit:  # which may be one that a prefetched task is under
            self._acks.has_paused_limit = False
            self.give_back_waiting()

    def enforce_deadlines(self, now: float) -> None:
        self.next_deadline = NEVER
        waiting = [last for last in self._last_fetched if not last.started and last in self.held]
        self._last_fetched = []
        for last in waiting:
            if last.claim.received + self.horizon.patience <= now:
                self._give_back(self._pool_for[last.handler.pool].take_back())
            else:
                self._watch_start(last)
        for attempt in list(self.held):
            if attempt.ended or attempt.canceled or not (timeout := attempt.option("timeout")):
                continue
            deadline = self._deadline(attempt, timeout, now)
            if deadline > now:
                self.next_deadline = min(self.next_deadline, deadline)
                continue
            error = TimeoutError(f"timed out after {timeout:g} s")
            failure = Failure(str(error), "TimeoutError", exception=error)
            failure.error_type = "builtins.TimeoutError"
            if self._abort(attempt, failure):
                log_failure(attempt, failure)

    def _deadline(self, attempt: Attempt, timeout: float, now: float) -> float:
        deadline = (attempt.started or now) + timeout
        if deadline > now:
            return deadline
        if self.stalls.sampled_at < now:
            self.stalls.sample()
        # Read first, since the wait is excused just before this is cleared.
        waits_for_redis = attempt.waits_for_redis
        deadline += min(attempt.excused, _MAX_EXCUSED)
        # While a stall lasts, the deadline keeps just ahead of the clock.
        return max(deadline, now + _RECHECK) if waits_for_redis or deadline > now else deadline

    def cancel(self, attempt: Attempt, reason: str) -> None:
        """One that has not started yet never will."""
        attempt.canceled = True
        self._abort(attempt, Failure(reason, "Canceled", may_retry=False, is_cancel=True))

    def give_back_waiting(self) -> None:
        for pool in self.pools.values():
            self._give_back(pool.take_back())

    def begin_stopping(self) -> None:
        self.give_back_waiting()
        for pool in self.pools.values():
            pool.begin_stopping()

    def set_blocked(self, is_blocked: bool) -> None:
        for pool in self.pools.values():
            if pool.needs_event_loop:
                pool.is_blocked = is_blocked
                self._give_back(pool.take_back())

    def abandon_running(self) -> None:
        for pool in self.pools.values():
            self._abandon(pool)

    def abandon_coroutines(self, but: Attempt | None = None) -> None:
        if pool := self.pools.get("async"):
            self._abandon(pool, but)

    def _abandon(self, pool: Pool, but: Attempt | None = None) -> None:
        self._give_back(
            [each for each in list(pool.running) if each is not but and pool.abort(each)]
        )

    def _abort(self, attempt: Attempt, failure: Failure) -> bool:
        pool = self._pool_for[attempt.handler.pool]
        failure.runs_on = True
        if not pool.abort(attempt, failure):
            return False
        pool.load, pool.ended = pool.load - 1, pool.ended + 1
        attempt.ended = monotonic()
        self._acks.record([attempt])
        return True

    def _give_back(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            self._pool_for[attempt.handler.pool].load -= 1
            self._acks.release(attempt)
