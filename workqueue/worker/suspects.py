"""Tasks whose workers have died under them. lua/lib/crashes.lua counts that, and forms cohorts."""

from workqueue.client.context import Attempt, Failure

# A crash that other tasks shared may have been theirs, so before this count it fails no task.
_CRASHES_BEYOND_DOUBT = 8


class Suspects:
    def __init__(self, held: set[Attempt]) -> None:
        self._held = held
        self._suspects: set[Attempt] = set()

    @property
    def cohort(self) -> str | None:
        """That of the suspects which the worker holds."""
        if self._suspects:
            self._suspects &= self._held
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
