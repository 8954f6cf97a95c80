"""How long a task waits."""

from bench.rows.model import FIELD, Row, best_peer
from bench.scenario import Scenario

_RECOVERY_TIMES, _RECOVERY_LIMIT_SECONDS = 10, 5

ROWS = (
    Row(
        "mixed",
        "Short tasks among 1 s ones: p99 wait",
        Scenario("mixed", "timed", seconds=1.5, concurrency=16),
        (best_peer(1),),
        ("workqueue", "huey"),
        FIELD,
        unit="ms",
        runs=5,
    ),
    Row(
        "pick-up",
        "Idle pick-up, median",
        Scenario("pick_up", "timed"),
        (best_peer(None),),
        ("workqueue", "huey"),
        FIELD,
        unit="ms",
    ),
    Row(
        "round-trip",
        "Enqueue to result in hand, median",
        Scenario("round_trip", "result"),
        (best_peer(None),),
        ("workqueue", "huey", "taskiq"),
        FIELD,
        unit="ms",
    ),
    Row(
        "recovery",
        "kill -9 to the task's second start",
        # Waiting any longer for a peer could not change the verdict.
        Scenario("recovery", "timed", seconds=_RECOVERY_TIMES * _RECOVERY_LIMIT_SECONDS),
        (best_peer(_RECOVERY_TIMES, under=_RECOVERY_LIMIT_SECONDS),),
        ("workqueue", "celery"),
        FIELD,
        unit="s",
    ),
)
