"""Drains of tasks that do nothing, where only the queue's own cost shows."""

from dataclasses import replace

from bench.rows.model import (
    DRAIN,
    FIELD,
    PLAIN_DRAIN,
    SAFE_FIELD,
    Goal,
    Row,
    best_peer,
    best_safe_peer,
)

_FROM_THE_FIRST_TASK = replace(DRAIN, warm_up_seconds=0, seconds=2)
_CLEAR_CUT_RUNS = 1  # Where the margin over the goal is wider than the machine's drift.
_PLAIN_LOOP = Goal(("plain",), 5)

ROWS = (
    Row(
        "drain",
        "Drain no-op tasks",
        DRAIN,
        (Goal(("graphile",), 2.5), best_peer(None), _PLAIN_LOOP),
        ("workqueue-process-task", "workqueue-async", "workqueue", "graphile", "dramatiq", "plain"),
        FIELD,
        rival_backlog=20_000,
        own_scenarios={"graphile": replace(DRAIN, backlog=120_000, warm_up_seconds=1)},
    ),
    Row(
        "backlog-1k",
        "Drain a backlog of 1,000",
        replace(_FROM_THE_FIRST_TASK, backlog=1_000),
        (best_peer(10), _PLAIN_LOOP),
        ("workqueue", "dramatiq", "plain"),
        FIELD,
        runs=5,
    ),
    Row(
        "backlog-1m",
        "Drain from a backlog of 1,000,000",
        replace(DRAIN, backlog=1_000_000),
        (best_peer(10), _PLAIN_LOOP),
        ("workqueue", "plain", "dramatiq"),
        FIELD,
        runs=1,  # Filling takes a minute a turn.
    ),
    Row(
        "four-queues",
        "Drain four queues",
        replace(DRAIN, queues=("critical", "high", "default", "low")),
        (best_peer(10), Goal((PLAIN_DRAIN,), None)),
        (PLAIN_DRAIN, "workqueue", "dramatiq"),  # The peers drain one queue.
        FIELD,
        rival_backlog=20_000,
    ),
    Row(
        "10kb",
        "Drain 10 KB payloads",
        replace(DRAIN, payload_bytes=10_000, backlog=12_000),
        (best_peer(3),),
        ("workqueue", "taskiq", "huey"),
        FIELD,
        rival_backlog=6_000,
    ),
    Row(
        "500kb",
        "Drain 500 KB payloads",
        replace(_FROM_THE_FIRST_TASK, payload_bytes=500_000, backlog=150),
        (best_safe_peer(1),),
        ("workqueue", "huey-acks"),
        SAFE_FIELD,
    ),
    Row(
        "results",
        "Drain with results",
        replace(DRAIN, handler="result"),
        (best_peer(3),),
        ("workqueue", "huey"),
        FIELD,
        runs=_CLEAR_CUT_RUNS,
        rival_backlog=10_000,
    ),
    Row(
        "retries",
        "Drain with one failure per two tasks",
        replace(DRAIN, handler="flaky", backlog=30_000),
        (best_peer(3),),
        ("workqueue", "taskiq"),
        FIELD,
        runs=_CLEAR_CUT_RUNS,
        rival_backlog=10_000,
    ),
    Row(
        "delayed",
        "Drain 100,000 delayed tasks, all due",
        replace(_FROM_THE_FIRST_TASK, backlog=100_000, delayed=True),
        (best_peer(3),),
        ("workqueue", "huey"),
        FIELD,
        runs=_CLEAR_CUT_RUNS,
    ),
)
