"""Saying once that Redis is away, and once that it is back."""

import logging

from workqueue.client.app import WorkQueue
from workqueue.errors import RedisUnavailable

logger = logging.getLogger("workqueue")

_LOCAL_HINT = " Start one with `make redis-up` (or `workqueue redis`), or correct REDIS_URL."


class OutageLog:
    def __init__(self, app: WorkQueue) -> None:
        self._address = app.store.address
        self._is_on = False

    def begin(self, error: RedisUnavailable) -> None:
        if not self._is_on:
            self._is_on = True
            cause = str(error)
            hint = _LOCAL_HINT if self._address.is_local and "cannot reach" in cause else ""
            logger.warning("%s%s.%s Waiting for it.", cause[0].upper(), cause[1:], hint)

    def end(self) -> None:
        if self._is_on:
            self._is_on = False
            logger.info("Redis at %s is back", self._address)
