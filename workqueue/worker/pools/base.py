"""What the pools share: a ready queue of claimed tasks, and how many to prefetch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, cast

from workqueue.client.context import Attempt, Failure
from workqueue.model.health import Stall
from workqueue.worker.runtime import Runtime
from workqueue.worker.thread_clock import ThreadClock

_MAX_PREFETCH = 1000
_RAMP = 16
_MAX_PREFETCH_BYTES = 8 * 1024 * 1024
_QUICK_SECONDS = 0.001
_SPARE_RUNNER_SECONDS = 10

# An attempt that a runner has finished with, or a call for the loop to make.
Event = Attempt | Callable[[], None]
Post = Callable[[Event], None]
# In a ready queue, it ends the runner that takes it.
NO_MORE = cast(Attempt, None)


class Pool(ABC):
    """It belongs to the worker's loop, apart from two hand-overs with its runners.

    A runner takes an attempt from `ready` and puts it in `running`. When the handler returns just
    as the loop aborts it, both pop it from there, and the one that gets it decides its outcome.
    """

    # When every slot is taken by a handler that waits, each further one is lent this much later.
    LENDING_PAUSE = 0.001

    def __init__(self, size: int, runtime: Runtime, post: Post) -> None:
        self.size = self._own_size = self._runners = size
        self._lent_at = 0.0
        self.arrived: list[Attempt] = []
        self.ready: SimpleQueue[Attempt] = SimpleQueue()
        self.running: dict[Attempt, Any] = {}
        self.load = self.ended = 0
        self.is_quick = False
        self.is_stopping = False
        self.is_blocked = False
        self.clocks: set[ThreadClock] = set()
        self.on_late_return: Callable[[Attempt], None] = lambda _: None
        self._aborted: list[Attempt] = []
        self._runtime = runtime
        self._post = post
        self._prefetch = 0
        self._seconds_each = 0.0

    @property
    def needs_event_loop(self) -> bool:
        return False

    @property
    def slots(self) -> int:
        """How many tasks can run at once right now."""
        return 0 if self.is_blocked else self.size

    @property
    def free_slots(self) -> int:
        return max(self.slots - self.load, 0)

    @property
    def claims_ahead(self) -> bool:
        return self._prefetch > 0 and not self.is_blocked and self._runners <= self._own_size

    @property
    def room(self) -> int:
        """How many tasks to claim. Half of the prefetch is fetched while the other half runs."""
        if not self.claims_ahead:
            return self.free_slots
        most = self.slots + self._prefetch
        return max(self.free_slots, min(most - self._unfinished, most // 2))

    @property
    def seconds_in_hand(self) -> float:
        """For how long its prefetched tasks should keep every slot busy."""
        return (self._unfinished - self.size) * self._seconds_each / self.size

    @property
    def _unfinished(self) -> int:
        return len(self.arrived) + self.ready.qsize() + len(self.running)

    def find_stall(self) -> Stall | None:
        return None

    def lend(self, waiting: int, now: float) -> float:
        """Adds slots for `waiting` handlers that wait for other tasks. Returns when to call again.

        Lent slots may fill with more such handlers, so past twice its size it grows ever slower.
        """
        own, size = self._own_size, self.size
        grow_at = self._lent_at + (size - own) * self.LENDING_PAUSE
        needed = size + 1 if waiting >= size and now >= grow_at else min(size, waiting + 1)
        self.size = max(own + min(waiting, own), needed)
        if self.size != size:
            self._lent_at = now
        if self.size > self._runners and not self.is_stopping:
            self._change_runners(self.size - self._runners)
            self._runners = self.size
        if waiting or self._runners == own:
            return grow_at if waiting >= self.size else math.inf
        if now < self._lent_at + _SPARE_RUNNER_SECONDS:
            return self._lent_at + _SPARE_RUNNER_SECONDS
        self._change_runners(own - self._runners)
        self._runners = own
        return math.inf

    def dispatch(self) -> None:
        arrived, self.arrived, put = self.arrived, [], self.ready.put
        for attempt in arrived:
            put(attempt)

    def take_back(self) -> list[Attempt]:
        """All that have not started."""
        attempts, self.arrived = self.arrived, []
        attempts += self._empty_ready()
        self.reset_prefetch()
        return attempts

    def _empty_ready(self) -> list[Attempt]:
        taken = []
        with suppress(Empty):
            while True:
                taken.append(self.ready.get_nowait())
        for _ in range(taken.count(NO_MORE)):
            self.ready.put(NO_MORE)
        return list(filter(None, taken))

    def _skip_ready(self) -> None:
        """For a runner whose task has paused a limit, or it would start more meanwhile."""
        for attempt in self._empty_ready():
            self._post(attempt)

    def tune_prefetch(self, ended: list[Attempt], horizon: float) -> None:
        count, seconds = len(ended), sum([each.ended - each.started for each in ended])
        waited, before = ended[-1].started - ended[-1].claim.received, self._prefetch
        by_waiting = before * horizon / waited if waited > horizon else before + _RAMP * count
        by_duration = self.size * horizon * count / max(seconds, 1e-9)
        by_size = _MAX_PREFETCH_BYTES * count / sum([each.size for each in ended])
        self._prefetch = int(min(by_waiting, by_duration, by_size, _MAX_PREFETCH))
        self._seconds_each = seconds / count
        self.is_quick = self._prefetch > 0 and self._seconds_each < _QUICK_SECONDS

    def reset_prefetch(self) -> None:
        self._prefetch, self.is_quick = 0, False

    def begin_stopping(self) -> None:
        self.is_stopping = True

    def abort(self, attempt: Attempt, failure: Failure | None = None) -> bool:
        """End a running attempt from outside. False if it is not running."""
        runner = self.running.pop(attempt, None)
        if runner is None:
            return False
        self._aborted.append(attempt)
        attempt.canceled, attempt.failure = True, failure
        for call in attempt.on_abort:
            call()
        self._interrupt(runner)
        return True

    def _note_return(self, attempt: Attempt) -> None:
        """For a runner whose attempt was aborted."""
        attempt.has_returned = True
        self._post(partial(self.on_late_return, attempt))

    def stuck(self) -> list[Attempt]:
        """The aborted attempts whose handlers run on."""
        self._aborted = [attempt for attempt in self._aborted if not attempt.has_returned]
        return self._aborted

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _change_runners(self, change: int) -> None: ...

    @abstractmethod
    def _interrupt(self, runner: Any) -> None: ...
