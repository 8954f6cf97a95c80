"""How many more tasks a worker may claim, where something limits that, and what it does then."""

import logging
import sys

from workqueue.client.app import WorkQueue
from workqueue.worker.dispatcher import Dispatcher
from workqueue.worker.waiters import Waiters
from workqueue.worker.wear import find_wear
lazy from workqueue.worker.worker import Worker

logger = logging.getLogger("workqueue")


class Allowance:
    """A worker that has used it up lets its tasks finish, however long they take.

    A restart's grace would cut a long task short each time, so that it might never complete.
    """

    def __init__(
        self, app: WorkQueue, worker: Worker, dispatcher: Dispatcher, waiters: Waiters
    ) -> None:
        self._settings = settings = app.settings
        self._worker = worker
        self._dispatcher = dispatcher
        self._waiters = waiters
        self._is_serial = app.runs_one_at_a_time
        self._most = settings.burst_tasks if worker.is_burst else None
        may_wear = worker.load_app and (settings.max_tasks or settings.max_memory)
        self._restarts = bool(may_wear) and self._most is None
        self._pools = list(dispatcher.pools.values())
        if self._restarts:  # a child process counts its own tasks
            self._pools = [pool for name, pool in dispatcher.pools.items() if name != "process"]
            self._most = settings.max_tasks
        self.applies = self._is_serial or self._restarts or self._most is not None
        self._ended = 0
        self._is_used_up = self._most == 0

    def tend(self) -> None:
        ended, held = sum(pool.ended for pool in self._pools), self._dispatcher.held
        if ended > self._ended and not self._is_used_up:
            self._ended, self._is_used_up = ended, self._has_had_enough(ended)
        if self._is_used_up and not held:
            self.applies, left = False, 0
            self._worker.stop(restart=self._restarts)
        elif self._is_used_up or (self._is_serial and held):
            left = 0
        else:
            taken = ended + sum(pool.load for pool in self._pools)
            left = max(self._most - taken, 0) if self._most else sys.maxsize
        if held and not left and held <= self._waiters.attempts():
            left = 1  # they wait for tasks that perhaps no other worker can run
        self._dispatcher.allowance = min(left, 1) if self._is_serial else left

    def _has_had_enough(self, ended: int) -> bool:
        if not self._restarts:
            return self._most is not None and ended >= self._most
        if wear := find_wear(self._settings, ended):
            logger.info("Worker %s %s; it restarts once its tasks end", self._worker.id, wear)
        return bool(wear)
