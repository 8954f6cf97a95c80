"""Tasks whose workers have died under them. lua/lib/crashes.lua counts that, and forms cohorts."""

import math
from time import monotonic

from workqueue.client.context import Attempt, Failure

# A crash that other tasks shared may have been theirs, so before this count it fails no task.
_CRASHES_BEYOND_DOUBT = 8
_FIRST_SECONDS_APART = 10.0
_GROWTH = 6.0


def _alone_until(attempt: Attempt) -> float:
    """A long task must not keep the others waiting, yet a slow crash must be narrowed down."""
    further_crashes = min(attempt.entry.crashes - 2, 10)
    return attempt.claim.received + _FIRST_SECONDS_APART * math.pow(_GROWTH, further_crashes)


class Suspects:
    def __init__(self, held: set[Attempt]) -> None:
        self._held = held
        self._suspects: set[Attempt] = set()

    @property
    def cohort(self) -> str | None:
        """That of the suspects which the worker holds, while they keep others away."""
        if not self._suspects:
            return None
        now = monotonic()
        self._suspects = {each for each in self._suspects & self._held if now < _alone_until(each)}
        return next((attempt.entry.cohort for attempt in self._suspects), None)

    def note(self, attempt: Attempt) -> None:
        if attempt.entry.cohort:
            self._suspects.add(attempt)


def failure_for_crash(attempt: Attempt) -> Failure | None:
    """A failure that uses a retry, in place of a run, if the task's last crash is to cost one."""
    entry = attempt.entry
    is_in_doubt = entry.owes_retry == "shared" and entry.crashes < _CRASHES_BEYOND_DOUBT
    if not entry.owes_retry or (is_in_doubt and not attempt.retries):
        return None
    message = f"its worker died while running it, {entry.crashes} times"
    return Failure(message, "WorkerCrashed", is_for_crash=True)
