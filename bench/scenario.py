"""What one run asks of a contender. It reaches the trial and its worker through the environment."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Literal

Measure = Literal[
    "drain", "enqueue", "aenqueue", "enqueue_bulk", "http",
    "pick_up", "mixed", "round_trip", "recovery",
]  # fmt: skip
Handler = Literal["noop", "result", "flaky", "io", "cpu", "timed", "workflow"]
# What WorkQueue's tasks use that a plain task does not.
Feature = Literal["options", "unique", "keys", "max_running", "ordered", "process", "middleware"]

_VARIABLE = "BENCH_SCENARIO"


@dataclass(frozen=True)
class Scenario:
    measure: Measure
    handler: Handler = "noop"
    feature: Feature | None = None
    io_seconds: float = 0.0
    payload_bytes: int = 100
    backlog: int = 0
    delayed: bool = False
    whole: bool = False  # Time a drain from the worker's first move to the last task.
    warm_up_seconds: float = 0.2
    seconds: float = 1.0
    concurrency: int | None = None  # None leaves the choice to the adapter.
    callers: int = 1
    round_trip_ms: float = 0.0  # Added between the worker and Redis.
    queues: tuple[str, ...] = ()
    http_batch: int | None = None
    fill_limit_seconds: float = 0.0
    adapter: str = ""
    variant: str = ""

    @property
    def keeps_results(self) -> bool:
        return self.handler == "result"

    @property
    def child_processes(self) -> int | None:
        return int(self.variant) if self.handler == "cpu" else None

    @property
    def is_async(self) -> bool:
        return self.variant == "async"

    @property
    def retries(self) -> int:
        """Enough that no task fails for good, however the failures fall."""
        return 20 if self.handler == "flaky" else 0

    def to_environment(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> Scenario:
        return cls(**json.loads(os.environ[_VARIABLE]))
