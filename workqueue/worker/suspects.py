"""Tasks whose workers have died under them. None may take a bystander with it."""

from workqueue.client.context import Attempt
from workqueue.store.protocol import LAST_CHANCE, SUSPECT_CRASHES


class Suspects:
    """A worker holds one suspect at most. On its last chance, a task runs alone, so that it fails
    for no crash but its own.
    """

    def __init__(self, held: set[Attempt]) -> None:
        self._held = held
        self._suspect: Attempt | None = None
        self.waiting_to_be_alone: Attempt | None = None

    @property
    def holds_one(self) -> bool:
        return self._suspect in self._held

    @property
    def is_isolating(self) -> bool:
        suspect = self._suspect
        return suspect is not None and self.holds_one and suspect.entry.crashes == LAST_CHANCE

    def note(self, attempt: Attempt) -> None:
        if attempt.entry.crashes >= SUSPECT_CRASHES:
            self._suspect = attempt
        if attempt.entry.crashes == LAST_CHANCE:
            self.waiting_to_be_alone = attempt

    def take_waiting(self) -> Attempt | None:
        attempt, self.waiting_to_be_alone = self.waiting_to_be_alone, None
        return attempt
