"""Counting ended attempts: for this worker's own metrics, and for the fleet's in Redis."""

from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt
from workqueue.model.counters import (
    MAX_UNREGISTERED_TYPES,
    OTHER_TYPES,
    Histogram,
    Reading,
    TypeCounts,
    add_to,
)

_SEND_PAUSE = 5.0


class Tally:
    """It belongs to the worker's loop."""

    def __init__(self, app: WorkQueue) -> None:
        self._app = app
        self._unsent: Reading = {}
        self._max_unsent = len(app.registry.handlers) + MAX_UNREGISTERED_TYPES
        self._send_at = 0.0

    def count(self, attempts: list[Attempt]) -> None:
        by_type: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            by_type.setdefault(attempt.entry.type, []).append(attempt)
        for task_type, same in by_type.items():
            counts = _counts_of(same)
            self._app.counters.count(task_type, counts)
            # A cancel says nothing about its type.
            if counts.failed and any(map(_was_canceled, same)):
                same = [each for each in same if not _was_canceled(each)]
                counts = _counts_of(same)
            if same:
                add_to(self._unsent, self._name_for(task_type), counts)

    def send(self, *, at_once: bool = False) -> None:
        """What an outage interrupts is dropped, since it may have arrived."""
        if self._unsent and (at_once or monotonic() >= self._send_at):
            unsent, self._unsent, self._send_at = self._unsent, {}, monotonic() + _SEND_PAUSE
            self._app.store.timings.add(unsent)

    def _name_for(self, task_type: str) -> str:
        has_room = task_type in self._unsent or len(self._unsent) < self._max_unsent
        return task_type if has_room or task_type in self._app.registry.handlers else OTHER_TYPES


def _was_canceled(attempt: Attempt) -> bool:
    return attempt.failure is not None and attempt.failure.is_cancel


def _counts_of(attempts: list[Attempt]) -> TypeCounts:
    failed = len([attempt for attempt in attempts if attempt.failure])
    waits = [abs(each.claim.claimed_at - each.entry.ready_at) / 1e6 for each in attempts]
    runs = [attempt.ended - attempt.started for attempt in attempts]
    return TypeCounts(len(attempts) - failed, failed, Histogram.of(waits), Histogram.of(runs))
