"""What a worker does while a coroutine blocks the event loop."""

import logging
from collections.abc import Callable
from time import monotonic

from workqueue.client.context import Attempt
from workqueue.model.health import Stall
from workqueue.model.text import one_line
from workqueue.worker.dispatcher import Dispatcher
from workqueue.worker.event_loop import EventLoop
from workqueue.worker.failures import stack_of

logger = logging.getLogger("workqueue")

_STOP_CLAIMING_AFTER = 1.0
_UNHEALTHY_AFTER = 5.0
_RESTART_AFTER = 3.0


class BlockedLoop:
    """It belongs to the worker's loop, apart from find_stall().

    A coroutine that has been told to stop and blocks on is got rid of by a restart. A second event
    loop would not do, since the application's connections and locks are tied to the first.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        event_loop: EventLoop,
        lease: float,
        restart: Callable[[], None] | None,
    ) -> None:
        self._dispatcher = dispatcher
        self._monitor = dispatcher.stalls
        self._event_loop = event_loop
        self._lease = lease
        self._restart = restart
        self._is_blocked = False
        self.has_given_up = False
        self._unwanted: tuple[Attempt, float] | None = None

    def find_stall(self) -> Stall | None:
        if (seconds := self._monitor.blocked_for) < _UNHEALTHY_AFTER:
            return None
        return Stall(f"the worker's event loop has been blocked for {seconds:.0f} s")

    def tend(self) -> None:
        seconds, blocker = self._monitor.blocked_for, self._monitor.blocker
        if (is_blocked := seconds >= _STOP_CLAIMING_AFTER) != self._is_blocked:
            self._is_blocked, self._unwanted = is_blocked, None
            self._dispatcher.set_blocked(is_blocked)
            self._log(blocker)
        if not is_blocked:
            return
        if seconds > self._lease:
            self._dispatcher.abandon_coroutines(but=blocker)
        if not (blocker and blocker.canceled and self._restart):
            return
        if not self._unwanted or self._unwanted[0] is not blocker:
            self._unwanted = (blocker, monotonic())
        elif monotonic() - self._unwanted[1] >= _RESTART_AFTER:
            restart, self._restart = self._restart, None
            logger.error("Task %s still blocks the event loop; restarting", blocker.entry.id)
            self._dispatcher.abandon_coroutines()
            self.has_given_up = True
            restart()

    def _log(self, blocker: Attempt | None) -> None:
        if not self._is_blocked:
            logger.info("The event loop runs again")
        elif thread := self._event_loop.thread:
            who = (
                f"Task {blocker.entry.id} ({one_line(blocker.entry.type)})" if blocker else "A call"
            )
            logger.warning(
                "%s blocks the event loop, so no other async task can run here. It is at:\n%s",
                who,
                stack_of(thread),
            )
