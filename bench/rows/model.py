"""What a row is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bench.contenders import Contender
from bench.scenario import Scenario

ASYNC_PEERS = ("arq", "saq", "taskiq", "docket", "bullmq")
# Huey is faster without acks, so it needs them only where the reference must be crash-safe.
PEERS = ("celery", "rq", "dramatiq", "huey", *ASYNC_PEERS)
SAFE_PEERS = ("celery", "rq", "dramatiq", "huey-acks", *ASYNC_PEERS)
DJANGO_PEERS = ("django-tasks-db", "django-tasks-rq")
PLAIN_DRAIN = "workqueue-plain"

DRAIN = Scenario("drain", backlog=70_000)


@dataclass(frozen=True)
class Goal:
    """Be `times` better than the best of `rivals`. Without `times` the ratio is only shown."""

    rivals: tuple[str, ...]
    times: float | None
    against: str = ""  # What the rivals are, where the winner's name does not say it.
    row: str | None = None  # Where the rivals' figures are, if not in the goal's own row.
    under: float | None = None  # A limit on our own figure as well.
    is_share: bool = False  # The rival is a ceiling, so the ratio reads as a percentage.


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    scenario: Scenario
    goals: tuple[Goal, ...]
    entrants: tuple[str, ...]  # Ours, and those that led when the whole field last ran.
    others: tuple[str, ...] = ()  # The rest of the field.
    unit: str = "tasks/s"
    runs: int = 3
    rival_backlog: int | None = None  # A shorter backlog that still outlasts a rival's window.
    own_scenarios: Mapping[str, Scenario] = field(default_factory=dict)  # By contender.

    @property
    def higher_is_better(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def everyone(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.entrants, *self.others)))

    def scenario_for(self, contender: Contender) -> Scenario:
        if contender.name in self.own_scenarios:
            return self.own_scenarios[contender.name]
        if contender.name == PLAIN_DRAIN:
            return replace(self.scenario, feature=None, queues=())
        if self.rival_backlog and contender.role != "ours":
            return replace(self.scenario, backlog=self.rival_backlog)
        return self.scenario


FIELD = (*PEERS, "plain")
SAFE_FIELD = (*FIELD, "huey-acks")


def best_peer(times: float | None, under: float | None = None) -> Goal:
    return Goal(PEERS, times, "best Python peer", under=under)


def best_safe_peer(times: float | None) -> Goal:
    return Goal(SAFE_PEERS, times, "best crash-safe peer")


def best_django_peer(times: float) -> Goal:
    return Goal(DJANGO_PEERS, times, "best Django backend")
