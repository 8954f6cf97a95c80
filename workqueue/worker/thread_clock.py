"""The processor time that one thread has used, for another thread to read."""

import threading
import time
from contextlib import suppress


class ThreadClock:
    """Make it on the thread that it is for. Where the system has no such clock, it stands still."""

    def __init__(self) -> None:
        has_clock = hasattr(time, "pthread_getcpuclockid")
        self._id = time.pthread_getcpuclockid(threading.get_ident()) if has_clock else None
        self._reading = 0.0

    def lap(self) -> float:
        """The seconds used since the last lap."""
        before = self._reading
        if self._id is not None:
            with suppress(OSError):  # the thread has ended
                self._reading = time.clock_gettime(self._id)
        return self._reading - before
