"""Work as an application has it: handlers that wait or compute, and tasks that use features."""

from dataclasses import replace

from bench.rows.model import DJANGO_PEERS, DRAIN, FIELD, PLAIN_DRAIN, Goal, Row, best_django_peer
from bench.scenario import Feature, Scenario

_IO = Scenario("drain", "io", io_seconds=0.01, backlog=20_000, seconds=1.5, concurrency=100)
_FAR = Scenario(
    "drain", "io", io_seconds=0.005, backlog=3_000, warm_up_seconds=0.5, seconds=2, concurrency=3
)
# Its window is long because DBOS finishes its workflows in waves.
_WORKFLOWS = Scenario(
    "drain", "workflow", backlog=9_000, warm_up_seconds=0.5, seconds=3, concurrency=100
)
_WHOLE = Scenario("drain", backlog=30_000, whole=True)


def _share(
    name: str,
    title: str,
    scenario: Scenario,
    share: float,
    entrants: tuple[str, str] = ("workqueue", "threads"),
) -> Row:
    return Row(name, title, scenario, (Goal(entrants[1:], share, is_share=True),), entrants)


def _far(milliseconds: int, share: float) -> Row:
    title = f"5 ms tasks on 3 threads, Redis {milliseconds} ms away"
    return _share(f"far-{milliseconds}ms", title, replace(_FAR, round_trip_ms=milliseconds), share)


def _feature(feature: Feature, title: str, times: float, scenario: Scenario = _WHOLE) -> Row:
    return Row(
        feature.replace("_", "-"),
        title,
        replace(scenario, feature=feature),
        (Goal((PLAIN_DRAIN,), times),),
        ("workqueue", PLAIN_DRAIN),
    )


def _workflows(name: str, handler: str, ours: str, peer: str) -> Row:
    return Row(
        name,
        f"Workflows of three steps, {handler}",
        _WORKFLOWS,
        (Goal((peer,), 10),),
        (ours, peer),
        unit="workflows/s",
        rival_backlog=600,
    )


ROWS = (
    replace(_share("io", "10 ms I/O tasks, concurrency 100, sync", _IO, 0.9), others=FIELD),
    _share(
        "io-async",
        "10 ms I/O tasks, concurrency 100, async",
        _IO,
        0.9,
        ("workqueue-async", "coroutines"),
    ),
    _far(2, 0.95),
    _far(10, 0.85),
    Row(
        "cpu",
        "CPU-bound tasks on 2 processes",
        Scenario("drain", "cpu", backlog=1_000, warm_up_seconds=0.5),
        (Goal(("workqueue-1",), 1.8),),
        ("workqueue-2", "workqueue-1"),
        runs=5,
    ),
    _feature("options", "Drain with `id`, `metadata`, `backoff` and `expires`", 0.6),
    _feature("unique", "Drain with a distinct `unique` on each", 0.5),
    _feature("keys", "Drain 1,000 keys taking turns", 0.4),
    _feature("max_running", "Drain 1,000 keys, `max_running=1`", 0.2),
    _feature("ordered", "Drain 1,000 keys, `ordered=True`", 0.2),
    # Over a window, so that the children's start-up is not counted.
    _feature("process", "Drain with `process=True`", 0.15, replace(DRAIN, warm_up_seconds=0.3)),
    _feature("middleware", "Drain `def` handlers in an async middleware", 0.08, DRAIN),
    _workflows("workflows", "sync", "workqueue", "dbos"),
    _workflows("workflows-async", "async", "workqueue-async", "dbos-async"),
    Row(
        "django-drain",
        "Drain Django's tasks",
        replace(DRAIN, backlog=12_000),
        (best_django_peer(10),),
        ("workqueue-django", *DJANGO_PEERS),
        rival_backlog=1_000,
    ),
)
