"""Counts of attempts, and how long they waited and ran."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from copy import deepcopy
from itertools import accumulate
from typing import NamedTuple, Self

from msgspec import Struct, field

OTHER_TYPES = "_other"
MAX_UNREGISTERED_TYPES = 50

_STEPS = (10, 11, 12, 13, 14, 16, 18, 20, 22, 25, 28, 30, 35, 40, 45, 50, 55, 60, 70, 80, 90)
# The upper bounds of a histogram's buckets, from 1 µs. Redis holds counts by their position here.
_BOUNDS = (*(float(f"{step}e{power}") for power in range(-7, 7) for step in _STEPS), math.inf)


class Span(NamedTuple):
    slot_seconds: int
    slots: int


SPANS = {"hour": Span(60, 60), "day": Span(20 * 60, 72)}


class Histogram(Struct):
    """Of seconds. `counts` has only the buckets that are in use."""

    counts: dict[int, int] = {}
    total: float = 0

    @classmethod
    def of(cls, values: list[float]) -> Self:
        values.sort()
        counts, start = {}, 0
        while start < len(values):
            bucket = bisect_left(_BOUNDS, values[start])
            end = bisect_right(values, _BOUNDS[bucket], start)
            counts[bucket], start = end - start, end
        return cls(counts, sum(values))

    def add(self, other: Histogram) -> None:
        counts = self.counts
        for bucket, count in other.counts.items():
            counts[bucket] = counts.get(bucket, 0) + count
        self.total += other.total

    def count_up_to(self, bound: float) -> int:
        return sum(count for bucket, count in self.counts.items() if _BOUNDS[bucket] <= bound)

    def quantile(self, share: float) -> float:
        """The middle of the bucket that it falls in, which is within 9% of it."""
        buckets = sorted(self.counts)
        reached = list(accumulate(self.counts[bucket] for bucket in buckets))
        bucket = min(buckets[bisect_left(reached, share * reached[-1])], len(_BOUNDS) - 2)
        return round((_BOUNDS[bucket - 1] + _BOUNDS[bucket]) / 2, 8) if bucket else 0


class TypeCounts(Struct):
    done: int = 0
    failed: int = 0
    wait: Histogram = field(default_factory=Histogram)
    run: Histogram = field(default_factory=Histogram)

    def add(self, other: TypeCounts) -> None:
        self.done += other.done
        self.failed += other.failed
        self.wait.add(other.wait)
        self.run.add(other.run)


Reading = dict[str, TypeCounts]


def add_to(reading: Reading, task_type: str, counts: TypeCounts) -> None:
    (reading.get(task_type) or reading.setdefault(task_type, TypeCounts())).add(counts)


def sum_readings(readings: Iterable[Reading]) -> Reading:
    total: Reading = {}
    for reading in readings:
        for task_type, counts in reading.items():
            add_to(total, task_type, counts)
    return total


class Counters:
    """A worker's own. `done` and `failed` count attempts. Hold `lock` to read both at once."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.reset({})

    def reset(self, counts: Reading) -> None:
        """The types in `counts` always have a name of their own."""
        with self.lock:
            self._counts, self._max_types = counts, len(counts) + MAX_UNREGISTERED_TYPES
            self.done = sum(each.done for each in counts.values())
            self.failed = sum(each.failed for each in counts.values())

    def count(self, task_type: str, counts: TypeCounts) -> None:
        with self.lock:
            if task_type not in self._counts:
                # Callers can invent types without end, so one earns a name by succeeding.
                has_earned_name = counts.done and len(self._counts) < self._max_types
                task_type = task_type if has_earned_name else OTHER_TYPES
            self.done, self.failed = self.done + counts.done, self.failed + counts.failed
            add_to(self._counts, task_type, counts)

    def read(self) -> Reading:
        with self.lock:
            return deepcopy(self._counts)
