"""The worker's loop: one thread that takes in events and has the whole conversation with Redis."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic

from workqueue.app import WorkQueue
from workqueue.context import Attempt, Batch
from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.meter import Meter
from workqueue.outage import OutageLog
from workqueue.store.inbox import Inbox
from workqueue.store.wire import Capacity, Claims, Demand, Report
from workqueue.worker.adoption import adopt_bare_entries
from workqueue.worker.claiming import Demands, IdleWait, WaitOutcome, new_worker_id, profile_of
from workqueue.worker.crew import NEVER, Crew
from workqueue.worker.heartbeat import Heartbeat
from workqueue.worker.outbox import Outbox, Parcel
from workqueue.worker.pools.processes import AppLoader
from workqueue.worker.runtime import Runtime
from workqueue.worker.task_log import TaskLog

logger = logging.getLogger("workqueue")

# Other workers wait 3 s before they recover a task, so a claim younger than this is still ours.
_CLAIM_LIFETIME = 2.5
_RECONNECT_PAUSE = 0.25
_PROGRESS_PAUSE = 0.05
_STREAMING_BATCH = 64
MOST_STUCK = 100

Event = Attempt | Callable[[], None] | None


class Worker:
    """`load_app` lets child processes load the application again.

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
        app.registry.check()
        self.id = new_worker_id()
        self.meter = Meter(app.registry.handlers)
        self.stopping = False
        self.wants_restart = False
        self._app = app
        self._burst = burst
        self._on_drained = on_drained
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._runtime = Runtime(app)
        hooks = self._runtime if app.registry.on_failure else None
        self._outbox = Outbox(TaskLog(app.settings.log_file), self.meter, hooks, self._events.put)
        self.crew = Crew(app, self._runtime, self._outbox, self._events.put, load_app)
        self.profile = profile_of(app, self.crew)
        self._session = app.store.fleet.session(self.id, self.profile, app.settings)
        self._heartbeat = Heartbeat(app, self._session, self.crew, self._outbox)
        self._demands = Demands(app, self.crew, self.profile)
        self._wait = IdleWait(self._session, lambda end: self._events.put(partial(self._woke, end)))
        self._outage = OutageLog(app)
        self._claim_lifetime = min(_CLAIM_LIFETIME, app.settings.lease * 0.8)
        self._progress: dict[Attempt, str] = {}
        self._progress_due = 0.0
        self._unfilled: Capacity | None = None
        self._has_chores = False
        self._is_streaming = False
        self._was_nudged = False
        self._bare_queue: str | None = None
        self._task_due = NEVER
        self._reconnect_at = 0.0
        self._give_up_at = NEVER

    def stop(self, *, at_once: bool = False, restart: bool = False) -> None:
        """Safe in a signal handler, or from another thread."""
        self._events.put(partial(self._begin_stopping, at_once, restart))

    def report_progress(self, attempt: Attempt, progress: str) -> None:
        is_news = attempt not in self._progress
        self._progress[attempt] = progress
        if is_news:
            self._events.put(None)

    def run(self) -> None:
        self._runtime.start()
        inbox = Inbox(self._app.store.link, self.id, self._on_news, lambda: None)
        for pool in self.crew.pools.values():
            pool.start()
        try:
            patience = 0.0
            while not self._is_over():
                patience = self._turn(patience)
        finally:
            self._leave()
            inbox.close()
            self._wait.close()
            for pool in self.crew.pools.values():
                pool.close()
            self._outbox.close()
            self._runtime.stop()

    def _turn(self, patience: float) -> float:
        """Returns how long the next turn may wait for an event."""
        try:
            if not self._is_streaming:
                self._take_events(patience)
            now = monotonic()
            if now >= self.crew.next_deadline:
                self.crew.enforce_deadlines(now)
            if now >= self._reconnect_at and self._talk(now):
                return 0
        except RedisUnavailable as error:
            self._note_outage(error)
        self._is_streaming = False
        self.crew.dispatch()
        return self._next_alarm() - monotonic()

    def _take_events(self, patience: float) -> None:
        events = self._events
        taken: list[Event] = []
        if patience > 0:
            with suppress(Empty):
                taken.append(events.get(timeout=patience))
        taken += [events.get_nowait() for _ in range(events.qsize())]
        finished = [event for event in taken if type(event) is Attempt]
        if self._progress and (finished or monotonic() >= self._progress_due):
            self._pass_on_progress()
        if finished:
            self.crew.collect(finished)
        if len(finished) < len(taken):
            for event in taken:
                if callable(event):
                    event()

    def _talk(self, now: float) -> bool:
        """Returns True if there may be more to say straight away."""
        waiting = self._wait.demand
        if now >= self._heartbeat.due:
            self.crew.dispatch()
            token = waiting.token if waiting else None
            self._heartbeat.beat(stopping=self.stopping, token_in_flight=token)
            self._outage.end()
            self._restart_if_clogged()
        if self._bare_queue:
            self.crew.dispatch()
            queue, self._bare_queue = self._bare_queue, None
            adopt_bare_entries(self._app.store, queue)

        is_due = now >= self._task_due
        parcels = self._outbox.parcels
        demand, nudge = None, False
        if waiting:
            nudge = not self._was_nudged and (
                is_due or self.stopping or self._demands.outgrows(waiting)
            )
        elif not self.stopping and len(parcels) <= 1:
            if parcels or is_due or not self._unfilled or self._demands.outgrows(self._unfilled):
                demand = self._demands.next(look_ahead=True)
            else:
                self._idle()
        if not (parcels or demand or nudge or is_due or self._has_chores):
            return False

        sent_at = monotonic()
        claims, entries = self._exchange(demand, nudge)
        self._was_nudged = self._was_nudged or nudge
        if is_due:
            self._task_due = NEVER
        self._take_claims(claims, entries, demand, sent_at)
        return True

    def _exchange(self, demand: Demand | None, nudge: bool) -> tuple[Claims, list[bytes]]:
        parcels = self._outbox.parcels
        parcel = parcels.popleft() if parcels else Parcel()
        try:
            claims, entries = self._session.exchange(
                parcel.reports, parcel.completions, demand, nudge=nudge, meanwhile=self._meanwhile
            )
        except RedisUnavailable:
            if parcel.reports or parcel.completions:
                parcels.appendleft(parcel)
            raise
        self.crew.held.difference_update(parcel.attempts)
        self._is_streaming = len(entries) >= _STREAMING_BATCH and self.crew.is_quick
        return claims, entries

    def _meanwhile(self) -> None:
        """What can wait until a request is sent, and then costs nothing, since Redis is at work."""
        if self._is_streaming:
            self._take_events(0)
        self.crew.dispatch()

    def _idle(self) -> None:
        self.crew.dispatch()
        if self._burst and not self.crew.held:
            if self._on_drained and self._on_drained():
                self._unfilled = None
                self._events.put(None)
                return
            if not self._session.has_backlog():
                self.stop()
                return
        if demand := self._demands.next(look_ahead=False):
            self._was_nudged = False
            self._wait.begin(demand)

    def _woke(self, outcome: WaitOutcome) -> None:
        demand, self._wait.demand = self._wait.demand, None
        if isinstance(outcome, RedisUnavailable):
            self._note_outage(outcome)
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            self._take_claims(*outcome, demand, self._wait.began)
            self.crew.dispatch()
            if not outcome[1]:
                for pool in self.crew.pools.values():
                    pool.forget_pace()

    def _take_claims(
        self, claims: Claims, entries: list[bytes], demand: Demand | None, sent_at: float
    ) -> None:
        now = monotonic()
        self._has_chores = claims.has_chores
        due = NEVER if claims.due is None else now + (claims.due - claims.now) / 1000
        if not claims.registered:
            self._heartbeat.due = 0
        if demand is None:
            # Only a claim learns when a rate limit next opens, so that time is kept.
            self._task_due = min(due, self._task_due)
            self._unfilled = None
            return
        self._task_due, self._unfilled, self._bare_queue = due, claims.unfilled, claims.bare
        self._demands.shares = claims.queues or self._demands.shares
        start_by = sent_at + self._claim_lifetime
        self.crew.accept(entries, Batch(self, demand.token, claims.now * 1000, now, start_by))
        if self.stopping:
            self.crew.give_back_waiting()

    def _pass_on_progress(self) -> None:
        self._progress_due = monotonic() + _PROGRESS_PAUSE
        while self._progress:
            attempt, progress = self._progress.popitem()
            entry, token = attempt.entry, attempt.batch.token
            self._outbox.add(Report(entry.id, token, verdict="progress", progress=progress))

    def _on_news(self, _task_id: str, _word: str, _detail: bytes) -> None:
        # A cancel is stored with its task, and the heartbeat fetches it.
        self._events.put(partial(setattr, self._heartbeat, "due", 0))

    def _next_alarm(self) -> float:
        alarm = max(min(self._heartbeat.due, self._task_due), self._reconnect_at)
        progress_due = self._progress_due if self._progress else NEVER
        return min(alarm, self.crew.next_deadline, self._give_up_at, progress_due)

    def _note_outage(self, error: RedisUnavailable) -> None:
        self._outage.begin(error)
        self._heartbeat.note_outage()
        self._reconnect_at, self._unfilled = monotonic() + _RECONNECT_PAUSE, None

    def _restart_if_clogged(self) -> None:
        if self.crew.stuck_count >= MOST_STUCK and not self.stopping:
            logger.error("%d handlers ignore their time-out; restarting", self.crew.stuck_count)
            self._begin_stopping(at_once=False, restart=True)

    def _begin_stopping(self, at_once: bool, restart: bool) -> None:
        grace = 0 if at_once else self._app.settings.grace
        self._give_up_at = min(self._give_up_at, monotonic() + grace)
        self.wants_restart = restart and (self.wants_restart or not self.stopping)
        if not self.stopping:
            self.stopping, self._heartbeat.due = True, 0
            self.crew.begin_stopping()
            if running := sum(pool.load for pool in self.crew.pools.values()):
                logger.info("Stopping: %d running tasks have %g s to finish", running, grace)

    def _is_over(self) -> bool:
        return self.stopping and (not self.crew.held or monotonic() >= self._give_up_at)

    def _leave(self) -> None:
        self.stopping = True
        self.crew.begin_stopping()
        self.crew.abandon_running()
        try:
            self._take_events(0)
            while self._outbox.parcels:
                self._exchange(None, nudge=False)
            self._session.leave()
        except WorkQueueError as error:
            if self.crew.held:
                logger.warning(
                    "Could not hand tasks back, so a worker will recover them: %s", error
                )
