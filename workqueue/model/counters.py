"""A worker's counts of attempts, and how long they waited and ran."""

import operator
import threading
from bisect import bisect_right
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, float("inf"))
OTHER_TYPES = "_other"
_MAX_UNREGISTERED_TYPES = 50


@dataclass
class Histogram:
    """`counts` is cumulative: how many values were at most each of BUCKETS."""

    counts: list[int] = field(default_factory=lambda: [0] * len(BUCKETS))
    total: float = 0

    def observe(self, values: list[float]) -> None:
        values.sort()
        self.add(Histogram([bisect_right(values, bound) for bound in BUCKETS], sum(values)))

    def add(self, other: Histogram) -> None:
        self.counts = list(map(operator.add, self.counts, other.counts, strict=True))
        self.total += other.total


@dataclass
class TypeCounts:
    done: int = 0
    failed: int = 0
    wait: Histogram = field(default_factory=Histogram)
    run: Histogram = field(default_factory=Histogram)


Reading = dict[str, TypeCounts]


def sum_readings(readings: Iterable[Reading]) -> Reading:
    total: Reading = {}
    for reading in readings:
        for task_type, counts in reading.items():
            summed = total.setdefault(task_type, TypeCounts())
            summed.done += counts.done
            summed.failed += counts.failed
            summed.wait.add(counts.wait)
            summed.run.add(counts.run)
    return total


class Counters:
    """`done` and `failed` count attempts. Hold `lock` to read both at one moment."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.reset({})

    def reset(self, counts: Reading) -> None:
        """The types in `counts` always have a name of their own."""
        with self.lock:
            self._counts, self._max_types = counts, len(counts) + _MAX_UNREGISTERED_TYPES
            self.done = sum(each.done for each in counts.values())
            self.failed = sum(each.failed for each in counts.values())

    def count(self, task_type: str, failed: int, waits: list[float], runs: list[float]) -> None:
        with self.lock:
            if task_type not in self._counts:
                # Callers can invent types without end, so one earns a name by succeeding.
                has_earned_name = failed < len(runs) and len(self._counts) < self._max_types
                task_type = task_type if has_earned_name else OTHER_TYPES
            counts = self._counts.get(task_type) or self._counts.setdefault(task_type, TypeCounts())
            self.done, self.failed = self.done + len(runs) - failed, self.failed + failed
            counts.done += len(runs) - failed
            counts.failed += failed
            counts.wait.observe(waits)
            counts.run.observe(runs)

    def read(self) -> Reading:
        with self.lock:
            return deepcopy(self._counts)
