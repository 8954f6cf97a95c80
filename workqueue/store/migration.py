"""Bringing data in an older stored format up to date. lua/migrate.lua does the work."""

import logging
from collections.abc import Sequence
from time import monotonic
from typing import Literal

from workqueue.store.redis.client import Client

logger = logging.getLogger("workqueue")

# Just after Redis has restarted, live workers look dead too.
_DEAD_FOR_SECONDS = 5.0

Outcome = Literal["done", "more", "old_workers", "dead_workers"]


class Migration:
    """Any number of processes may take its steps, and any of them may die in between."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._last: Outcome = "done"
        self._since = 0.0
        self._breaks = client.breaks

    def step(self, types: Sequence[str] = ()) -> Outcome:
        """`types` are those that the caller registers, encoded."""
        if self._breaks != self._client.breaks:
            self._breaks, self._since = self._client.breaks, monotonic()
        may_retire = self._last == "dead_workers" and monotonic() - self._since > _DEAD_FOR_SECONDS
        own = types if self._last == "done" else None
        reply = self._client.ask("migrate", resend=False, may_retire=may_retire, types=own)
        outcome: Outcome = reply["outcome"]
        if outcome != self._last:
            if outcome == "more":
                logger.info("Migrating the data in Redis to this release's stored format")
            self._last, self._since = outcome, monotonic()
        return outcome
