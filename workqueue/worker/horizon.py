"""How far ahead a worker claims tasks, which follows its distance from Redis."""

from collections import deque

_LEAST = 0.005
# One round trip to hear that a task has ended, one to fetch the next, and some to spare.
_ROUND_TRIPS = 2.5
# With the slack, this stays well within what lua/lib/prefetch.lua takes for the longest wait.
_MOST = 0.125
_SLACK = 0.045
_LONGEST_PAUSE = 0.003
_SAMPLES = 20


class Horizon:
    """Tasks are prefetched only if they should start within `seconds`. One that has not started
    after `patience` is given back, for other workers to take.
    """

    def __init__(self) -> None:
        self._distance = 0.0
        self._round_trips: deque[float] = deque(maxlen=_SAMPLES)

    @property
    def seconds(self) -> float:
        return min(_LEAST + _ROUND_TRIPS * self._distance, _MOST)

    @property
    def patience(self) -> float:
        return self.seconds + _SLACK

    def note_round_trip(self, seconds: float) -> None:
        """The quickest recent one tells the distance; the others were held up by something."""
        self._round_trips.append(seconds)
        self._distance = min(self._round_trips)

    def pause_for(self, seconds_in_hand: float) -> float:
        """How long the next round trip can wait, if prefetched tasks last that long."""
        return min((seconds_in_hand - self._distance) / 2, _LONGEST_PAUSE)
