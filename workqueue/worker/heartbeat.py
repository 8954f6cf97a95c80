"""The worker's sign of life, and the upkeep that each reply calls for."""

import logging
from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.errors import CommandRefused, SetupError
from workqueue.store import Session
from workqueue.store.protocol import HeartbeatReply
from workqueue.worker.cron import declare_schedules, fire_due_schedules
from workqueue.worker.leases import Leases

logger = logging.getLogger("workqueue")

_MIGRATION_PAUSE = 0.25
_TRIM_WARNING_PAUSE = 600


def wake_held_back(app: WorkQueue) -> None:
    """The workers have changed, and with them perhaps a limit or who can run a type."""
    app.store.rules.wake_held_back(app.store.scanning.levels())


class Heartbeat:
    """While it `awaits_migration`, the worker must leave the data alone."""

    def __init__(self, app: WorkQueue, session: Session, leases: Leases) -> None:
        self._app = app
        self._session = session
        self._leases = leases
        self._breaks: int | None = None
        self._must_declare = True
        self._must_wake = False
        self._has_said_it_waits = False
        self._canceled = 0
        self._trimmed: int | None = None
        self._trim_warning_due = 0.0
        self.awaits_migration = False
        self.due = 0.0

    def beat(self, *, stopping: bool, token_in_flight: str | None) -> None:
        store = self._app.store
        if self._breaks is None:
            try:
                store.check_server()
            except CommandRefused as error:  # Redis was away when the worker started
                raise SetupError(str(error)) from None
        if self._breaks != store.breaks:
            self._breaks = store.breaks
            self._session.forget_silences()
        reply = self._session.heartbeat(stopping=stopping)
        if reply.needs_profile:
            self._must_wake = True  # now, in case the reply is lost
            reply = self._session.heartbeat(stopping=stopping, join=True)
        self.awaits_migration = reply.needs_migration
        if reply.needs_migration:
            self._migrate()
            return
        self.due = monotonic() + (0 if reply.has_more else self._session.heartbeat_interval)
        self._must_wake |= reply.recovered is not None
        if reply.recovered:
            worker, tasks = reply.recovered.worker, reply.recovered.tasks
            logger.warning("Worker %s is dead; %d of its tasks are queued again", worker, tasks)
        self._leases.reconcile(reply.held, token_in_flight)
        if self._must_wake:
            wake_held_back(self._app)
            self._must_wake = False
        self._warn_of_trimming(reply.trimmed_failures)
        if reply.has_cleared_lists:
            self._cancel_cleared()
        if not stopping:
            self._maintain_schedules(reply)

    def note_outage(self) -> None:
        self.due = 0
        self._session.forget_silences()

    def _migrate(self) -> None:
        outcome = self._app.store.migration.step(self._session.profile.types)
        self.due = monotonic() + (0 if outcome in ("more", "done") else _MIGRATION_PAUSE)
        if outcome == "old_workers" and not self._has_said_it_waits:
            self._has_said_it_waits = True
            logger.warning(
                "Workers of an older release are running; this one waits until they stop"
            )

    def _cancel_cleared(self) -> None:
        canceled, has_more = self._app.store.tasks.cancel_cleared()
        self._canceled += canceled
        if has_more:
            self.due = 0
        elif self._canceled:
            logger.warning(
                "A queue's list was emptied; %d of its tasks are canceled", self._canceled
            )
            self._canceled = 0

    def _warn_of_trimming(self, total: int) -> None:
        if self._trimmed is None:
            self._trimmed = total
        elif total > self._trimmed and monotonic() >= self._trim_warning_due:
            logger.warning(
                "%d failed tasks were trimmed early, to stay within WORKQUEUE_FAILED_BYTES",
                total - self._trimmed,
            )
            self._trimmed, self._trim_warning_due = total, monotonic() + _TRIM_WARNING_PAUSE

    def _maintain_schedules(self, reply: HeartbeatReply) -> None:
        names = self._session.profile.schedules if self._must_declare else reply.undeclared
        if names:
            declare_schedules(self._app, self._session.worker, names)
            self.due = 0
        elif reply.next_tick is not None and reply.next_tick > reply.now:
            self.due = min(self.due, monotonic() + (reply.next_tick - reply.now) / 1000)
        elif reply.next_tick is not None and fire_due_schedules(
            self._app, self._session.profile.schedules
        ):
            self.due = 0
        self._must_declare = False
