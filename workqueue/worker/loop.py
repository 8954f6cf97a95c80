"""The worker's loop: one step at a time, it takes in events, keeps deadlines and calls Redis."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic

from workqueue.app import WorkQueue
from workqueue.context import Attempt
from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.meter import Meter
from workqueue.outage import OutageLog
from workqueue.store.inbox import Inbox
from workqueue.store.wire import Report
from workqueue.worker.claiming import new_worker_id, profile_of
from workqueue.worker.crew import NEVER, Crew
from workqueue.worker.exchange import Exchange
from workqueue.worker.heartbeat import Heartbeat
from workqueue.worker.outbox import Outbox
from workqueue.worker.pools.processes import AppLoader
from workqueue.worker.runtime import Runtime
from workqueue.worker.task_log import TaskLog

logger = logging.getLogger("workqueue")

MOST_STUCK = 100
_RECONNECT_PAUSE = 0.25
_PROGRESS_PAUSE = 0.05

# An attempt that a pool has finished with, a call to make, or just a reason to look around.
Event = Attempt | Callable[[], None] | None


def _raise(error: BaseException) -> None:
    raise error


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
        # The loop holds this except while it sleeps. Whoever holds it may touch the loop's state.
        self._awake = threading.Lock()
        self._awake.acquire()
        self._runtime = Runtime(app)
        hooks = self._runtime if app.registry.on_failure else None
        self._outbox = Outbox(TaskLog(app.settings.log_file), self.meter, hooks, self.call_soon)
        self.crew = Crew(app, self._runtime, self._outbox, self._events.put, load_app)
        self.profile = profile_of(app, self.crew)
        self._session = app.store.fleet.session(self.id, self.profile, app.settings)
        self._heartbeat = Heartbeat(app, self._session, self.crew, self._outbox)
        self._exchange = Exchange(app, self, self._session, self.crew, self._outbox)
        self._outage = OutageLog(app)
        self._progress: dict[Attempt, str] = {}
        self._progress_due = 0.0
        self._reconnect_at = 0.0
        self._give_up_at = NEVER

    def run(self) -> None:
        self._runtime.start()
        # A cancel is stored with its task, so news of one only has the heartbeat fetch it.
        inbox = Inbox(
            self._app.store.link, self.id, lambda *_: self.call_soon(self.beat_soon), lambda: None
        )
        for pool in self.crew.pools.values():
            pool.start()
        try:
            patience = 0.0
            while not self._is_over():
                patience = self._turn(patience)
        finally:
            self._leave()
            inbox.close()
            self._exchange.close()
            for pool in self.crew.pools.values():
                pool.close()
            self._outbox.close()
            self._runtime.stop()

    def stop(self, *, at_once: bool = False, restart: bool = False) -> None:
        self.call_soon(partial(self._begin_stopping, at_once, restart))

    def call_soon(self, call: Callable[[], None]) -> None:
        """Safe in a signal handler, or from another thread."""
        self._events.put(call)

    def call_now(self, call: Callable[[], None]) -> None:
        """If the loop is asleep, this thread makes the call itself, which is quicker."""
        if not self._awake.acquire(blocking=False):
            self._events.put(call)
            return
        try:
            call()
            self._events.put(None)
        except BaseException as error:
            self._events.put(partial(_raise, error))
        finally:
            self._awake.release()

    def report_progress(self, attempt: Attempt, progress: str) -> None:
        is_news = attempt not in self._progress
        self._progress[attempt] = progress
        if is_news:
            self._events.put(None)

    def take_events(self, patience: float) -> None:
        events = self._events
        taken: list[Event] = []
        if patience > 0:
            self._awake.release()
            try:
                taken.append(events.get(timeout=patience))
            except Empty:
                pass
            finally:
                self._awake.acquire()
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

    def beat_soon(self) -> None:
        self._heartbeat.due = 0

    def note_outage(self, error: RedisUnavailable) -> None:
        self._outage.begin(error)
        self._heartbeat.note_outage()
        self._exchange.look_again()
        self._reconnect_at = monotonic() + _RECONNECT_PAUSE

    def may_rest(self) -> bool:
        """Asked when there is nothing to claim, which is when a burst may be over."""
        if not self._burst or self.crew.held:
            return True
        if self._on_drained and self._on_drained():
            self.call_soon(self._exchange.look_again)
        elif not self._session.has_backlog():
            self.stop()
        else:
            return True
        return False

    def _turn(self, patience: float) -> float:
        """Returns how long the next turn may wait for an event."""
        try:
            if not self._exchange.is_streaming:
                self.take_events(patience)
            now = monotonic()
            if now >= self.crew.next_deadline:
                self.crew.enforce_deadlines(now)
            if now >= self._reconnect_at:
                if now >= self._heartbeat.due:
                    self._beat()
                if self._exchange.step(now):
                    return 0
        except RedisUnavailable as error:
            self.note_outage(error)
        self._exchange.is_streaming = False
        self.crew.dispatch()
        return self._next_alarm() - monotonic()

    def _beat(self) -> None:
        self.crew.dispatch()
        waiting = self._exchange.waiting
        token = waiting.token if waiting else None
        self._heartbeat.beat(stopping=self.stopping, token_in_flight=token)
        self._outage.end()
        if self.crew.stuck_count >= MOST_STUCK and not self.stopping:
            logger.error("%d handlers ignore their time-out; restarting", self.crew.stuck_count)
            self._begin_stopping(at_once=False, restart=True)

    def _pass_on_progress(self) -> None:
        self._progress_due = monotonic() + _PROGRESS_PAUSE
        # While Redis is away only each task's latest is kept.
        while self._progress and len(self._outbox.parcels) <= 1:
            attempt, progress = self._progress.popitem()
            entry, token = attempt.entry, attempt.batch.token
            self._outbox.add(Report(entry.id, token, verdict="progress", progress=progress))

    def _next_alarm(self) -> float:
        alarm = max(min(self._heartbeat.due, self._exchange.task_due), self._reconnect_at)
        progress_due = self._progress_due if self._progress else NEVER
        return min(alarm, self.crew.next_deadline, self._give_up_at, progress_due)

    def _begin_stopping(self, at_once: bool, restart: bool) -> None:
        grace = 0 if at_once else self._app.settings.grace
        self._give_up_at = min(self._give_up_at, monotonic() + grace)
        self.wants_restart = restart and (self.wants_restart or not self.stopping)
        if not self.stopping:
            self.stopping = True
            self.beat_soon()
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
            self.take_events(0)
            self._exchange.report_all()
            self._session.leave()
        except WorkQueueError as error:
            if self.crew.held:
                logger.warning("Could not hand tasks back; a worker will recover them: %s", error)
