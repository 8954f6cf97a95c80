"""The worker's loop: one step at a time, it takes in events, keeps deadlines and calls Redis.

The thread that runs it owns the worker's state. Every other thread posts events to it.
"""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt
from workqueue.errors import RedisUnavailable, ScriptError, WorkQueueError
from workqueue.model.counters import TypeCounts
from workqueue.model.health import Stall
from workqueue.store.protocol import Report
from workqueue.worker.acks import Acks
from workqueue.worker.blocked_loop import BlockedLoop
from workqueue.worker.dispatcher import NEVER, Dispatcher
from workqueue.worker.fetch_requests import new_worker_id, profile_of
from workqueue.worker.fetcher import Fetcher
from workqueue.worker.heartbeat import Heartbeat, wake_held_back
from workqueue.worker.leases import Leases
from workqueue.worker.lifetime import Lifetime
from workqueue.worker.outage import OutageLog
from workqueue.worker.pools.base import Event
from workqueue.worker.pools.child import AppLoader
from workqueue.worker.runtime import Runtime
from workqueue.worker.worker_signals import ECHO_SECONDS

logger = logging.getLogger("workqueue")

MAX_STUCK = 100
_GRACE_WHEN_BLOCKED = 2.0
_RECONNECT_PAUSE = 0.25
_PROGRESS_PAUSE = 0.05


class Worker:
    """`load_app` lets child processes load the application again. A worker that has it also has
    its process to itself, and so may restart it.

    A `burst` worker stops when the backlog is gone, unless `on_drained` returns True.
    """

    def __init__(
        self,
        app: WorkQueue,
        *,
        load_app: AppLoader | None = None,
        burst: bool = False,
        on_drained: Callable[[], bool] | None = None,
    ) -> None:
        app.registry.verify()
        self.id = new_worker_id()
        app.counters.reset(
            {name: TypeCounts() for name in app.registry.handlers} | app.counters.read()
        )
        self.stopping = False
        self._was_told_to_stop = False
        self._app = app
        self._burst = burst
        self._on_drained = on_drained
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._runtime = Runtime(app)
        self._lifetime = Lifetime(app.settings, self._runtime, owns_process=load_app is not None)
        self._acks = Acks(app, self._runtime, self.call_soon)
        self.dispatcher = Dispatcher(
            app,
            self._runtime,
            self._acks,
            self._events.put,
            load_app,
            on_block=lambda: self.call_soon(self._blocked_loop.tend),
        )
        restart = partial(self._begin_stopping, _GRACE_WHEN_BLOCKED)
        self._blocked_loop: BlockedLoop = BlockedLoop(
            self.dispatcher,
            self._runtime.event_loop,
            app.settings.lease,
            restart if load_app else None,
        )
        self.profile = profile_of(app, self.dispatcher)
        self._session = app.store.session(app.settings, self.id, self.profile)
        self._heartbeat = Heartbeat(
            app, self._session, Leases(self._session, self.dispatcher, self._acks)
        )
        self._fetcher = Fetcher(
            app, self, self._session, self.dispatcher, self._acks, peeks=not burst
        )
        self._outage = OutageLog(app)
        self._with_progress: set[Attempt] = set()
        self._progress_due = 0.0
        self._reconnect_at = 0.0
        self._give_up_at = NEVER

    @property
    def wants_restart(self) -> bool:
        """A stop overrides a restart, even one that comes after the loop has ended."""
        return self.stopping and not self._was_told_to_stop

    def run(self) -> None:
        with self._lifetime.lived(self.id, self._session.heartbeat_interval):
            self._work()

    def stop(self, *, at_once: bool = False, restart: bool = False) -> None:
        grace = 0 if at_once else self._app.settings.grace
        self._was_told_to_stop |= not restart
        self._lifetime.note_stop(grace)
        self.call_soon(partial(self._begin_stopping, grace))

    def count_stuck(self) -> int:
        """How many handlers and hooks run on, though nothing waits for them any more."""
        return len(self.dispatcher.stuck()) + self._acks.hooks.count_stuck()

    def find_stall(self) -> Stall | None:
        """For the health checks, from any thread."""
        of_pools = filter(None, (pool.find_stall() for pool in self.dispatcher.pools.values()))
        return (
            self._lifetime.find_stall() or self._blocked_loop.find_stall() or next(of_pools, None)
        )

    def call_soon(self, call: Callable[[], None]) -> None:
        """Safe in a signal handler, or from another thread."""
        self._events.put(call)

    def report_progress(self, attempt: Attempt, progress: str) -> None:
        """Called by a handler, perhaps in a tight loop, so only its latest report is kept."""
        attempt.progress = progress
        if not attempt.is_progress_posted:
            attempt.is_progress_posted = True
            self.call_soon(partial(self._with_progress.add, attempt))

    def beat_soon(self) -> None:
        self._heartbeat.due = 0

    def note_outage(self, error: RedisUnavailable) -> None:
        self._outage.begin(error)
        self._heartbeat.note_outage()
        self._fetcher.look_again()
        self._reconnect_at = monotonic() + _RECONNECT_PAUSE

    def may_rest(self) -> bool:
        """Asked when there is nothing to claim, which is when a burst may be over."""
        if not self._burst or self.dispatcher.held:
            return True
        if self._on_drained and self._on_drained():
            self.call_soon(self._fetcher.look_again)
        elif not self._session.has_backlog():
            self.stop()
        else:
            return True
        return False

    def _work(self) -> None:
        # A cancel is stored with its task, so news of one only has the heartbeat fetch it.
        inbox = self._app.store.inbox(self.id, lambda: self.call_soon(self.beat_soon))
        self.dispatcher.start()
        has_crashed = False
        try:
            timeout = 0.0
            while not self._is_over():
                timeout = self._turn(timeout)
        except ScriptError:
            # Tasks whose report was dropped are charged a crash, or the bug could repeat for ever.
            has_crashed = True
            raise
        finally:
            self._leave(has_crashed)
            inbox.close()
            self._fetcher.close()
            self.dispatcher.close()
            self._acks.close()
            self._runtime.event_loop.is_given_up = self._blocked_loop.has_given_up

    def _take_events(self, timeout: float) -> None:
        events: list[Event] = []
        if timeout > 0:
            with suppress(Empty):
                events.append(self._events.get(timeout=timeout))
        events += [self._events.get_nowait() for _ in range(self._events.qsize())]
        finished = [event for event in events if type(event) is Attempt]
        try:
            for call in filter(callable, events):
                call()
        finally:
            if self._with_progress and (finished or monotonic() >= self._progress_due):
                self._pass_on_progress()
            if finished:
                self.dispatcher.collect(finished)

    def _turn(self, timeout: float) -> float:
        """Returns how long the next turn may wait for an event."""
        try:
            self._take_events(timeout)
            self._lifetime.note_turn(now := monotonic())
            if now >= self.dispatcher.next_deadline:
                self.dispatcher.enforce_deadlines(now)
            is_connected = now >= self._reconnect_at
            try:
                if is_connected and now >= self._heartbeat.due:
                    self._beat()
            finally:
                if self._acks.hooks.is_busy:
                    self._acks.hooks.tend(monotonic())
            if is_connected and not self._heartbeat.awaits_migration and self._fetcher.step(now):
                return 0
        except RedisUnavailable as error:
            self.note_outage(error)
        self.dispatcher.dispatch()
        return self._next_alarm() - monotonic()

    def _beat(self) -> None:
        self.dispatcher.dispatch()
        waiting = self._fetcher.waiting
        token = waiting.token if waiting else None
        self._heartbeat.beat(stopping=self.stopping, token_in_flight=token)
        self._outage.end()
        stuck = sum(bool(attempt.failure) for attempt in self.dispatcher.stuck())
        if (stuck := stuck + self._acks.hooks.count_stuck()) >= MAX_STUCK and not self.stopping:
            logger.error("%d handlers or hooks ignore their time-out; restarting", stuck)
            self._begin_stopping(self._app.settings.grace)

    def _pass_on_progress(self) -> None:
        self._progress_due = monotonic() + _PROGRESS_PAUSE
        # While Redis is away only each task's latest is kept.
        while self._with_progress and len(self._acks.batches) <= 1:
            attempt = self._with_progress.pop()
            attempt.is_progress_posted = False  # before it is read, so that no later one is missed
            entry, token = attempt.entry, attempt.claim.token
            self._acks.add(Report(entry.id, token, "progress", progress=attempt.progress))

    def _next_alarm(self) -> float:
        alarm = max(min(self._heartbeat.due, self._fetcher.task_due), self._reconnect_at)
        progress_due = self._progress_due if self._with_progress else NEVER
        return min(
            alarm,
            self.dispatcher.next_deadline,
            self._give_up_at,
            progress_due,
            self._acks.hooks.due,
        )

    def _begin_stopping(self, grace: float) -> None:
        self._give_up_at = min(self._give_up_at, monotonic() + grace)
        if not self.stopping:
            self.stopping = True
            self.beat_soon()
            self.dispatcher.begin_stopping()
            if running := sum(pool.load for pool in self.dispatcher.pools.values()):
                # Said once a second signal would count, which is what a reader may send next.
                text = f"Stopping: {running} running tasks have {grace:g} s to finish"
                threading.Timer(ECHO_SECONDS, logger.info, [text]).start()

    def _is_over(self) -> bool:
        if not self.stopping:
            return False
        is_busy = self.dispatcher.held or self._acks.hooks.is_busy
        return not is_busy or monotonic() >= self._give_up_at

    def _leave(self, has_crashed: bool) -> None:
        self.stopping = True
        self.dispatcher.begin_stopping()
        self.dispatcher.abandon_running()
        try:
            self._take_events(0)
            self._fetcher.report_all()
            self._session.leave(has_crashed=has_crashed)
            if self.profile.limits:
                wake_held_back(self._app)
        except WorkQueueError as error:
            if self.dispatcher.held:
                logger.warning("Could not hand tasks back; a worker will recover them: %s", error)
