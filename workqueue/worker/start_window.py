"""A rate limit holds between real starts, so a rated task must start by the time it was booked."""

from collections import deque

_LEAST_MS = 50
_MAX_MS = 2000
_RECOVERY = 0.95
_CLOCK_SAMPLES = 20


class StartWindow:
    """`start_within` is what this worker promises. It grows if a busy worker keeps missing it."""

    def __init__(self) -> None:
        self.start_within = _LEAST_MS
        self._offsets: deque[float] = deque(maxlen=_CLOCK_SAMPLES)

    def note_clocks(self, redis_ms: int, received: float) -> None:
        self._offsets.append(received - redis_ms / 1000)

    def local_time(self, redis_ms: int) -> float:
        """The quickest recent reply relates the two clocks best; a late one only looks later."""
        return redis_ms / 1000 + min(self._offsets)

    def note_booking(self) -> None:
        self.start_within = max(int(self.start_within * _RECOVERY), _LEAST_MS)

    def note_miss(self, promised: int) -> None:
        self.start_within = min(max(self.start_within, 2 * promised), _MAX_MS)
