"""The worker's loop: one step at a time, it takes in events, keeps deadlines and calls Redis.

The thread that runs it owns the worker's state. Every other thread posts events to it.
"""

import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty
from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, Deliver, hosts
from workqueue.errors import RedisUnavailable, ScriptError, WorkQueueError
from workqueue.model.counters import TypeCounts
from workqueue.model.health import Stall
from workqueue.store import News
from workqueue.store.protocol import StepCall
from workqueue.worker.acks import Acks
from workqueue.worker.allowance import Allowance
from workqueue.worker.blocked_loop import BlockedLoop
from workqueue.worker.dispatcher import NEVER, Dispatcher
from workqueue.worker.fetch_requests import profile_of
from workqueue.worker.fetcher import Fetcher
from workqueue.worker.heartbeat import Heartbeat, wake_held_back
from workqueue.worker.leases import Leases
from workqueue.worker.news import NewsRelay
from workqueue.worker.outage import OutageLog
from workqueue.worker.pools.base import Event
from workqueue.worker.step_calls import LOST, PendingCall
from workqueue.worker.waiters import Waiters
from workqueue.worker.worker_signals import ECHO_SECONDS
lazy from workqueue.worker.worker import Worker

logger = logging.getLogger("workqueue")

MAX_STUCK = 100
_GRACE_WHEN_BLOCKED = 2.0
_RECONNECT_PAUSE = 0.25


class Loop:
    """It is made once the start hooks have run, since they may register more."""

    def __init__(self, app: WorkQueue, worker: Worker) -> None:
        app.registry.verify()
        app.counters.reset(
            {name: TypeCounts() for name in app.registry.handlers} | app.counters.read()
        )
        self.stopping = False
        self.call_soon = worker.call_soon
        self.app = app
        self.worker_id = worker.id
        self._worker = worker
        self._events = worker.events
        self._runtime = worker.runtime
        self._acks = Acks(app, self._runtime, self.call_soon)
        self.dispatcher = Dispatcher(
            app,
            self._runtime,
            self._acks,
            self._events.put,
            worker.load_app,
            on_block=lambda: self.call_soon(self._blocked_loop.tend),
        )
        restart = partial(self.begin_stopping, _GRACE_WHEN_BLOCKED)
        self._blocked_loop: BlockedLoop = BlockedLoop(
            self.dispatcher,
            self._runtime.event_loop,
            app.settings.lease,
            restart if worker.load_app else None,
        )
        self.profile = profile_of(app, self.dispatcher)
        self._session = app.store.session(app.settings, worker.id, self.profile)
        self._heartbeat = Heartbeat(
            app, self._session, Leases(self._session, self.dispatcher, self._acks)
        )
        self._fetcher = Fetcher(
            app, self, self._session, self.dispatcher, self._acks, peeks=not worker.is_burst
        )
        self._waiters = Waiters(app.store, self._session, self.dispatcher)
        self._outage = OutageLog(app)
        self._allowance = Allowance(app, worker, self.dispatcher, self._waiters)
        self._news = NewsRelay(self._acks, self.call_soon)
        self._reconnect_at = 0.0
        self._give_up_at = NEVER

    def count_stuck(self) -> int:
        return len(self.dispatcher.stuck()) + self._acks.hooks.count_stuck()

    def find_stall(self) -> Stall | None:
        of_pools = filter(None, (pool.find_stall() for pool in self.dispatcher.pools.values()))
        return self._blocked_loop.find_stall() or next(of_pools, None)

    def report_progress(self, attempt: Attempt, progress: str) -> None:
        self._news.add_progress(attempt, progress)

    def report_log(self, attempt: Attempt, line: str) -> None:
        self._news.add_line(attempt, line)

    def send_step(self, attempt: Attempt, call: StepCall, deliver: Deliver) -> None:
        if attempt.canceled:
            deliver(LOST)
        else:
            pending = PendingCall(call, attempt, deliver, monotonic())
            self.call_soon(partial(self._acks.add_step_call, pending))

    def note_wait(self, attempt: Attempt | None, task_id: str, future: Future[News]) -> None:
        self.call_soon(partial(self._waiters.add, attempt, task_id, future))
        future.add_done_callback(lambda _: self.call_soon(partial(self._waiters.remove, future)))

    def beat_soon(self) -> None:
        self._heartbeat.due = 0

    def note_outage(self, error: RedisUnavailable) -> None:
        self._outage.begin(error)
        self._heartbeat.note_outage()
        self._fetcher.look_again()
        for pending in (*batch.step_calls for batch in self._acks.batches):
            pending.attempt.waits_for_redis = True
        self._reconnect_at = monotonic() + _RECONNECT_PAUSE

    @property
    def is_idle_burst(self) -> bool:
        return self._worker.is_burst and not self.dispatcher.held - self._waiters.attempts()

    def may_rest(self) -> bool:
        """Asked when there is nothing to claim, which is when a burst may be over."""
        if not self.is_idle_burst:
            return True
        if self._worker.on_drained():
            self.call_soon(self._fetcher.look_again)
        elif not self.dispatcher.held and not self._has_backlog():
            self._worker.stop()
        else:
            return True
        return False

    def _has_backlog(self) -> bool:
        # The delayed ones first, since they may turn into pending ones meanwhile.
        awaits_delayed = self.app.settings.burst_awaits_delayed and any(
            queue.scheduled and not queue.paused and queue.name in self.profile.queues
            for queue in self.app.admin.queue_stats(with_ages=False)
        )
        return awaits_delayed or self._session.has_backlog()

    def run(self) -> None:
        self.app.store.reserve_connection()  # so that it never waits behind the handlers
        # A cancel is stored with its task, so news of one only has the heartbeat fetch it.
        inbox = self.app.store.inbox(self._worker.id, lambda: self.call_soon(self.beat_soon))
        self.dispatcher.start()
        hosts.append(self)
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
            hosts.remove(self)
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
            self._news.pass_on(at_once=bool(finished))
            if finished:
                self.dispatcher.collect(finished)

    def _turn(self, timeout: float) -> float:
        """Returns how long the next turn may wait for an event."""
        try:
            self._take_events(timeout)
            if (now := monotonic()) >= self.dispatcher.next_deadline:
                self.dispatcher.enforce_deadlines(now)
            if self._allowance.applies and not self.stopping:
                self._allowance.tend()
            is_connected = now >= self._reconnect_at
            try:
                if is_connected and now >= self._heartbeat.due:
                    self._beat()
            finally:
                if self._acks.hooks.is_busy:
                    self._acks.hooks.tend(monotonic())
            if is_connected and now >= self._waiters.due:
                self._waiters.tend(now)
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
        try:
            self._heartbeat.beat(stopping=self.stopping, token_in_flight=token)
        finally:
            # Only now, or the watchdog could stand down while the worker is still overdue.
            self._worker.lifetime.note_beat(monotonic())
        self._outage.end()
        self._acks.tally.send()
        stuck = sum(bool(attempt.failure) for attempt in self.dispatcher.stuck())
        if (stuck := stuck + self._acks.hooks.count_stuck()) >= MAX_STUCK and not self.stopping:
            logger.error("%d handlers or hooks ignore their time-out; restarting", stuck)
            self.begin_stopping(self.app.settings.grace)

    def _next_alarm(self) -> float:
        fetch_due = NEVER if self._heartbeat.awaits_migration else self._fetcher.due
        alarm = max(min(self._heartbeat.due, fetch_due, self._waiters.due), self._reconnect_at)
        return min(
            alarm,
            self.dispatcher.next_deadline,
            self._give_up_at,
            self._news.due,
            self._acks.hooks.due,
        )

    def begin_stopping(self, grace: float) -> None:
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
            self._acks.tally.send(at_once=True)
            if self.profile.rules:
                wake_held_back(self.app)
        except WorkQueueError as error:
            if self.dispatcher.held:
                logger.warning("Could not hand tasks back; a worker will recover them: %s", error)
