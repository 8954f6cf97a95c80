"""What the sender, the handlers, the faults and Redis each say happened."""

from dataclasses import dataclass
from typing import NamedTuple

from chaos.faults import Fault
from chaos.journal import Run
from chaos.workload import Order


class Accepted(NamedTuple):
    order: Order
    first_sent: float
    heard: float = 0


class Outcome(NamedTuple):
    """`crashed_workers` are the pids of those that Redis says died while holding the task."""

    state: str
    result: str | None = None
    crashed_workers: tuple[int, ...] = ()
    error: str | None = None
    retries_left: int = 0


@dataclass
class Evidence:
    """`endings` is how many times Redis counted a task as completed, and as failed."""

    accepted: dict[str, Accepted]
    runs: dict[str, list[Run]]
    faults: list[Fault]
    outcomes: dict[str, Outcome]
    endings: dict[str, int]
