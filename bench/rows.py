"""The rows of the benchmark: the work, who does it, and the goals."""

from dataclasses import dataclass, replace

from bench.contenders import CONTENDERS
from bench.scenario import Scenario

_SAFE_PEERS = tuple(
    name for name, each in CONTENDERS.items() if each.role == "peer" and each.crash_safe
)
# Huey is faster without acks, so it needs them only where the reference must be crash-safe.
_PEERS = tuple(
    name for name, each in CONTENDERS.items() if each.role == "peer" and not each.variant
)
_FIELD = ("workqueue", *_PEERS, "plain")
_SAFE_FIELD = (*_FIELD, "huey-acks")
_SYNC_AND_ASYNC = ("workqueue-async", *_FIELD)
_EVERY_HANDLER = ("workqueue-process-task", *_SYNC_AND_ASYNC)


@dataclass(frozen=True)
class Goal:
    """Be `times` better than the best of `rivals`. Without `times` the ratio is only shown."""

    against: str
    rivals: tuple[str, ...]
    times: float | None
    row: str | None = None  # Where the rivals' figures are, if not in the goal's own row.
    under: float | None = None  # A limit on our own figure as well.


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    scenario: Scenario
    goals: tuple[Goal, ...] = ()
    entrants: tuple[str, ...] = _FIELD
    unit: str = "tasks/s"
    rival_backlog: int | None = None  # A shorter backlog that still outlasts a rival's window.
    final_runs: int = 0  # For us and the leaders, where the machine's drift could decide the row.

    @property
    def higher_is_better(self) -> bool:
        return self.unit == "tasks/s"


def _best_peer(times: float, under: float | None = None) -> Goal:
    return Goal("best peer", _PEERS, times, under=under)


def _best_safe_peer(times: float | None) -> Goal:
    return Goal("best crash-safe peer", _SAFE_PEERS, times)


def _ourselves(against: str, row: str, times: float | None) -> Goal:
    return Goal(against, ("workqueue",), times, row)


_DRAIN = Scenario("drain", backlog=70_000)
_WHOLE_DRAIN = replace(_DRAIN, warm_up_seconds=0, seconds=2)
_DRAIN_GOALS = (_best_peer(10), Goal("plain loop", ("plain",), 5))
_FLASK = Goal("Flask view, one by one", ("flask",), 3, "http")

ROWS = {
    row.name: row
    for row in (
        Row(
            "drain", "Drain no-op tasks", _DRAIN, _DRAIN_GOALS, _EVERY_HANDLER, rival_backlog=20_000
        ),
        Row(
            "backlog-1k",
            "Drain a backlog of 1,000",
            replace(_WHOLE_DRAIN, backlog=1_000),
            _DRAIN_GOALS,
            final_runs=9,
        ),
        Row(
            "backlog-1m",
            "Drain from a backlog of 1,000,000",
            replace(_DRAIN, backlog=1_000_000),
            _DRAIN_GOALS,
        ),
        Row(
            "four-queues",
            "Drain four queues",
            replace(_DRAIN, queues=("critical", "high", "default", "low")),
            (replace(_best_peer(10), row="drain"), _ourselves("one queue", "drain", None)),
            ("workqueue",),
        ),
        Row(
            "10kb",
            "Drain 10 KB payloads",
            replace(_DRAIN, payload_bytes=10_000, backlog=12_000),
            (_best_peer(3),),
            rival_backlog=6_000,
            final_runs=9,
        ),
        Row(
            "500kb",
            "Drain 500 KB payloads",
            replace(_WHOLE_DRAIN, payload_bytes=500_000, backlog=150),
            (_best_safe_peer(1),),
            _SAFE_FIELD,
        ),
        Row(
            "results",
            "Drain with results",
            replace(_DRAIN, handler="result"),
            (_best_peer(3),),
            rival_backlog=10_000,
        ),
        Row(
            "retries",
            "Drain with one failure per two tasks",
            replace(_DRAIN, handler="flaky", backlog=30_000),
            (_best_peer(3),),
            rival_backlog=10_000,
        ),
        Row(
            "delayed",
            "Drain 100,000 delayed tasks, all due",
            replace(_WHOLE_DRAIN, backlog=100_000, delayed=True),
            (_best_peer(3),),
        ),
        Row(
            "io",
            "10 ms I/O tasks, concurrency 100",
            replace(_DRAIN, handler="io", backlog=13_000, concurrency=100),
            (_best_peer(2),),
            _SYNC_AND_ASYNC,
        ),
        Row(
            "cpu",
            "CPU-bound tasks on 2 processes",
            Scenario("drain", "cpu", backlog=1_000, warm_up_seconds=0.5),
            (Goal("1 process", ("workqueue-1",), 1.8),),
            ("workqueue-2", "workqueue-1"),
            final_runs=15,
        ),
        Row(
            "mixed",
            "Short tasks among 1 s ones: p99 wait",
            Scenario("mixed", "timed", seconds=1.5, concurrency=16),
            (_best_peer(1),),
            unit="ms",
            final_runs=9,
        ),
        Row(
            "enqueue",
            "Enqueue from Python, one by one",
            Scenario("enqueue"),
            (_best_safe_peer(2),),
            _SAFE_FIELD,
            final_runs=9,
        ),
        Row(
            "enqueue-bulk",
            "Enqueue from Python, in bulk",
            Scenario("enqueue_bulk"),
            (
                Goal("best crash-safe peer, one by one", _SAFE_PEERS, 10, "enqueue"),
                _best_safe_peer(None),
            ),
            _SAFE_FIELD,
            final_runs=9,
        ),
        Row(
            "http",
            "Enqueue over HTTP, one by one",
            Scenario("http", warm_up_seconds=0.8),
            (_FLASK,),
            ("workqueue-http", "flask"),
        ),
        Row(
            "http-batch",
            "Enqueue over HTTP, in batches of 100",
            Scenario("http", warm_up_seconds=0.8, http_batch=100),
            (replace(_FLASK, times=20),),
            ("workqueue-http",),
        ),
        Row(
            "pick-up",
            "Idle pick-up, median",
            Scenario("pick_up", "timed"),
            (_best_peer(1),),
            unit="ms",
            final_runs=9,
        ),
        Row(
            "round-trip",
            "Enqueue to result in hand, median",
            Scenario("round_trip", "result"),
            (_best_peer(2),),
            unit="ms",
            final_runs=9,
        ),
        Row(
            "recovery",
            "kill -9 to the task's second start",
            Scenario("recovery", "timed", seconds=60),
            (_best_peer(10, under=5),),
            unit="s",
        ),
    )
}
