"""Keys, limits, expiry and debounce, as an application's own tests meet them."""

from itertools import pairwise

import pytest

from workqueue import InvalidInput, Limit, Retry, WorkQueue, current_task


@pytest.fixture
def app():
    return WorkQueue(concurrency=1)


@pytest.fixture
def queue(app, fake_queue):
    return fake_queue(app)


def seconds_between(moments):
    return [round((later - earlier).total_seconds()) for earlier, later in pairwise(moments)]


def test_an_order_holds_through_a_backoff_and_for_the_default_of_its_key(app, queue):
    ran = []

    @app.task(key="order", ordered=True, backoff=60)
    def ship(n: int, order: str = "main"):
        ran.append(n)
        assert n != 1 or current_task().attempt > 1

    ship.enqueue_many([{"n": 0}, {"n": 1}, {"n": 2, "order": "main"}, {"n": 3}])
    with pytest.raises(InvalidInput, match="ordered"):
        ship.options(unique="a", debounce=1).enqueue(4)
    queue.drain()

    assert ran == [0, 1, 1, 2, 3]


@pytest.mark.parametrize(("rate", "seconds"), [("2/d", 86400), ("2/10s", 10), (" 2 / 5 Mins", 300)])
def test_a_rate_has_any_window_and_a_value_its_own(app, queue, rate, seconds):
    @app.task(limit=[Limit("daily", rate_limit=rate, key="tenant"), Limit("cap", max_running=1)])
    def export(tenant: int): ...

    app.admin.limits.put("daily", {"rate_limit": "100/s"}, value=2)
    usual, paying = (export.enqueue_many([{"tenant": tenant}] * 3) for tenant in (1, 2))
    queue.drain()

    assert sum(seconds_between([each.get().started_at for each in usual])) == pytest.approx(
        seconds, abs=2
    )
    assert max(each.get().started_at for each in paying) < usual[-1].get().started_at


@pytest.mark.parametrize(
    ("options", "pause_limit", "held"),
    [
        ({}, True, "ab"),
        ({"key": "tenant"}, True, "a"),
        ({"key": "tenant", "limit": [Limit("vendor", rate_limit="99/s")]}, True, "ab"),
        ({"key": "tenant", "limit": [Limit("vendor", rate_limit="99/s")]}, "call", "a"),
    ],
)
def test_a_pause_reaches_the_tasks_that_count_with_this_one(app, queue, options, pause_limit, held):
    @app.task(**options, retries=0)
    def call(tenant: str, is_refused: bool = False):
        if is_refused:
            raise Retry(delay=600, pause_limit=pause_limit)

    call.enqueue("a", is_refused=True)
    later = {tenant: call.options(delay=60).enqueue(tenant) for tenant in "ab"}
    queue.drain()

    waits = {t: seconds_between([h.get().created_at, h.get().started_at]) for t, h in later.items()}
    assert "".join(tenant for tenant in "ab" if waits[tenant][0] >= 600) == held


def test_expiry_counts_from_when_a_task_could_first_start_and_ends_its_retries(app, queue):
    failures = []
    app.on_failure(lambda task, error: failures.append(error))

    @app.task(expires=100, backoff=40)
    def notify(works: bool = True):
        assert works

    stale = notify.enqueue()
    late = notify.options(delay=3600).enqueue()
    dependent = notify.options(depends_on=[late]).enqueue()
    queue.advance(101)
    failing = notify.enqueue(works=False)
    queue.drain()

    assert [handle.get().state for handle in (stale, late, dependent, failing)] == [
        "canceled",
        "completed",
        "completed",
        "canceled",
    ]
    assert (len(failing.get().attempts), failures) == (2, [])
    assert failing.get().error == "expired before it could be retried"


def test_max_backoff_is_the_longest_wait_whether_above_or_below_the_usual(app, queue):
    @app.task(retries=4, backoff=1000, max_backoff=3000)
    def flaky():
        raise OSError

    usual, short = flaky.enqueue(), flaky.options(max_backoff=20).enqueue()
    queue.drain()

    def waits(handle):
        return seconds_between([attempt.started_at for attempt in handle.get().attempts])

    assert waits(usual)[2:] == pytest.approx([3000, 3000], abs=2)
    assert waits(short) == pytest.approx([20] * 4, abs=2)


def test_a_debounced_task_runs_once_with_the_last_payload(app, queue):
    ran = []

    @app.task
    def reindex(version: int):
        ran.append(version)

    for version in range(3):
        reindex.options(debounce=30).options(unique="doc-7").enqueue(version)
    assert [task.payload for task in queue.enqueued()] == [{"version": 2}]
    queue.drain()

    assert ran == [2]
