"""The ways to enqueue."""

from bench.rows.model import (
    ASYNC_PEERS,
    DJANGO_PEERS,
    SAFE_FIELD,
    SAFE_PEERS,
    Goal,
    Row,
    best_django_peer,
    best_safe_peer,
)
from bench.scenario import Scenario

_HTTP = Scenario("http", warm_up_seconds=0.8)


def _aenqueue(name: str, title: str, callers: int, times: float) -> Row:
    scenario = Scenario("aenqueue", callers=callers)
    goal = Goal(ASYNC_PEERS, times, "best async peer")
    return Row(name, title, scenario, (goal,), ("workqueue", *ASYNC_PEERS))


ROWS = (
    Row(
        "django-enqueue",
        "Enqueue through Django",
        Scenario("enqueue"),
        (best_django_peer(2),),
        ("workqueue-django", *DJANGO_PEERS),
    ),
    _aenqueue("aenqueue", "`aenqueue`, one by one", 1, 1.5),
    _aenqueue("aenqueue-50", "`aenqueue` from 50 coroutines", 50, 3),
    Row(
        "enqueue",
        "Enqueue from Python, one by one",
        Scenario("enqueue"),
        (best_safe_peer(None),),
        ("workqueue", "huey-acks", "taskiq"),
        SAFE_FIELD,
    ),
    Row(
        "enqueue-bulk",
        "Enqueue from Python, in bulk",
        Scenario("enqueue_bulk"),
        (Goal(SAFE_PEERS, 10, "best crash-safe peer, one by one", "enqueue"), best_safe_peer(None)),
        ("workqueue", "bullmq"),
        SAFE_FIELD,
    ),
    Row(
        "http",
        "Enqueue over HTTP, one by one",
        _HTTP,
        (Goal(("flask",), 3),),
        ("workqueue-http", "flask"),
    ),
    Row(
        "http-batch",
        "Enqueue over HTTP, in batches of 100",
        Scenario("http", warm_up_seconds=0.8, http_batch=100),
        (Goal(("flask",), 20, "one task a request"),),
        ("workqueue-http", "flask"),
        own_scenarios={"flask": _HTTP},
    ),
)
