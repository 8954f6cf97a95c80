"""What should become of a task, for the state-machine test. Time is in whole hours."""

import itertools
from dataclasses import dataclass, field

from workqueue.model.task import ENDED_STATES

LIFETIME = 1.5


class Clock:
    """`step` orders what happens within an hour. What one call to Redis does has one step."""

    def __init__(self):
        self.hour = 0
        self.step = 0
        self.versions = itertools.count()


@dataclass(eq=False)
class Model:
    id: str
    type: str
    queue: str
    key: str
    version: int
    first_retries: int
    unique: str | None
    parents: list[Model]
    is_delayed: bool
    expires: bool
    clock: Clock
    retries: int = 0
    state: str = "new"
    was_completed: bool = False
    cancel_asked: bool = False
    crashes: int = 0
    pardons: int = 0
    failures: int = 0
    claim: tuple[str, str] | None = None
    revoked: dict[tuple[str, str], bool] = field(default_factory=dict)  # is it still charged?
    children: list[Model] = field(default_factory=list)
    priority: int = 0
    created: int = 0
    pending_since: int = 0
    has_turn: bool = False
    deadline: float | None = None
    is_interrupted: bool = False
    times_expired: int = 0
    follows: Model | None = None

    @property
    def is_live(self):
        return self.state not in (*ENDED_STATES, "deleted")

    @property
    def has_started(self):
        return self.state == "active" or self.failures > 0 or self.is_interrupted

    @property
    def follow_up(self):
        return next((child for child in self.children if child.follows is self), None)

    def start_over(self):
        self.retries, self.crashes, self.state = self.first_retries, 0, "blocked"
        self.follow_parents()

    def follow_parents(self):
        if self.state != "blocked" or self.follows:
            return
        unfinished = [parent for parent in self.parents if not parent.was_completed]
        if any(parent.state in ("canceled", "deleted") for parent in unfinished):
            self.end("canceled")
        elif not unfinished and self.is_delayed:
            self.state = "scheduled"
        elif not unfinished:
            self.join_tail()

    def join_tail(self):
        self.state, self.is_delayed, self.pending_since = "pending", False, self.clock.step
        if self.expires and self.deadline is None:
            self.deadline = self.clock.hour + LIFETIME

    def end(self, state):
        self.state, self.claim, self.cancel_asked, self.is_delayed = state, None, False, False
        self.revoked, self.pardons = {}, 0
        self.has_turn, self.deadline, self.is_interrupted, self.follows = False, None, False, None
        self.was_completed |= state == "completed"
        for child in self.children:
            child.follows = None if child.follows is self else child.follows
            child.follow_parents()

    def let_go(self, state):
        if self.cancel_asked:
            self.end("canceled")
        elif state == "failed":
            self.end(state)
        else:
            self.state, self.claim = state, None
            self.expire_if_late()

    def expire_if_late(self):
        is_late = self.deadline is not None and self.deadline < self.clock.hour
        if is_late and self.state != "active" and not self.is_interrupted:
            self.times_expired += 1
            self.end("canceled")
