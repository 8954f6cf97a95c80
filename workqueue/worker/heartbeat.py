"""The worker's sign of life, and what it learns from Redis with each."""

import logging
from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.errors import SetupError
from workqueue.store import Session
from workqueue.store.protocol import HeartbeatReply, Report
from workqueue.worker.acks import Acks
from workqueue.worker.cron import declare_schedules, fire_due_schedules
from workqueue.worker.dispatcher import Dispatcher

logger = logging.getLogger("workqueue")


def check_eviction(app: WorkQueue) -> None:
    app.admin.ping()
    policy = app.store.server_info.eviction_policy
    if policy.startswith("allkeys") and not app.settings.allow_eviction:
        raise SetupError(
            f"Redis has maxmemory-policy {policy}, which can throw tasks away: set it to "
            "noeviction, or accept the risk with WORKQUEUE_ALLOW_EVICTION=true"
        )


class Heartbeat:
    def __init__(
        self, app: WorkQueue, session: Session, dispatcher: Dispatcher, acks: Acks
    ) -> None:
        self._app = app
        self._session = session
        self._dispatcher = dispatcher
        self._acks = acks
        self._interval = min(1.0, app.settings.lease / 4)
        self._breaks: int | None = None
        self._connected_since = 0.0
        self._has_set_up = False
        self.due = 0.0

    def beat(self, *, stopping: bool, token_in_flight: str | None) -> None:
        if self._breaks is None:
            check_eviction(self._app)
        if self._breaks != self._app.store.breaks:
            self._breaks, self._connected_since = self._app.store.breaks, monotonic()
        connected_for = monotonic() - self._connected_since
        reply = self._session.heartbeat(connected_for=connected_for, stopping=stopping)
        self.due = monotonic() + (0 if reply.has_more else self._interval)
        if reply.recovered:
            worker, tasks = reply.recovered.worker, reply.recovered.tasks
            logger.warning("Worker %s is dead; %d of its tasks are queued again", worker, tasks)
        self._reconcile(reply, token_in_flight)
        if not stopping:
            self._maintain_rules(reply)

    def note_outage(self) -> None:
        self.due, self._connected_since = 0, monotonic()

    def _reconcile(self, reply: HeartbeatReply, token_in_flight: str | None) -> None:
        """Make Redis's view of what this worker holds agree with its own."""
        mine = {
            (attempt.entry.id, attempt.claim.token): attempt for attempt in self._dispatcher.held
        }
        for held in reply.held:
            attempt = mine.pop((held.id, held.token), None)
            if attempt is None and held.token != token_in_flight:
                self._acks.add(Report(held.id, held.token, verdict="release"))
            elif attempt and held.cancel:
                self._dispatcher.cancel(attempt, "canceled")
        for attempt in mine.values():
            self._dispatcher.cancel(
                attempt, "this worker was taken for dead and no longer has the task"
            )

    def _maintain_rules(self, reply: HeartbeatReply) -> None:
        store, schedules = self._app.store, self._app.registry.schedules
        if not self._has_set_up:
            # This worker's code may have changed or dropped a limit.
            store.rules.wake_held_back(self._session.profile.queues)
        if reply.lacks_schedules or not self._has_set_up:
            declare_schedules(store, schedules)
            self.due = 0 if schedules else self.due
        elif reply.next_tick is not None and reply.next_tick > reply.now:
            self.due = min(self.due, monotonic() + (reply.next_tick - reply.now) / 1000)
        elif reply.next_tick is not None and fire_due_schedules(store, list(schedules)):
            self.due = 0
        self._has_set_up = True
