"""The fixture that users test with."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from workqueue import RedisUnavailable, Retry, TaskCanceled, TaskFailed, current_task
from workqueue.testing import FakeQueue

DAY = 86_400


@pytest.fixture
def ran():
    return []


@pytest.fixture
def note(app, ran):
    @app.task
    def note(text: str) -> str:
        ran.append(text)
        return text

    return note


def test_it_shows_what_was_enqueued_and_runs_nothing_until_drained(app, queue, note, ran, tmp_path):
    handle = note.options(queue="high", metadata={"user": 7}).enqueue("first")
    app.enqueue("other")

    (task,) = queue.enqueued("note")
    assert (task.payload, task.queue, task.metadata) == ({"text": "first"}, "high", {"user": 7})
    assert [task.type for task in queue.enqueued()] == ["note", "other"]
    assert ran == []

    queue.drain()
    assert handle.result(0) == "first"
    assert [task.type for task in queue.enqueued()] == ["other"]
    assert list(tmp_path.iterdir()) == []


def test_each_use_starts_empty_and_leaves_the_application_as_it_was(app, note):
    for _ in range(2):
        with FakeQueue(app) as queue:
            note.enqueue("a")
            assert len(queue.enqueued()) == 1

    with pytest.raises(RedisUnavailable):
        note.enqueue("a")


def test_it_lists_more_than_one_page_in_order(queue, note):
    note.enqueue_many({"text": str(number)} for number in range(1100))

    assert [int(task.payload["text"]) for task in queue.enqueued()] == list(range(1100))


def test_delays_are_skipped_in_their_order_and_no_result_ages_out(queue, note, ran):
    handles = [
        note.options(run_at=datetime.now(UTC) + timedelta(days=400)).enqueue("next year"),
        note.options(delay=3 * DAY).enqueue("in three days"),
        note.enqueue("now"),
    ]

    queue.drain()
    assert ran == ["now", "in three days", "next year"]
    assert [handle.result(0) for handle in handles] == ran[::-1]


def test_backoffs_are_skipped_and_the_default_is_ten_retries(app, queue):
    told = []
    app.on_failure(lambda task, error: told.append((task.attempt, repr(error))))

    @app.task
    async def flaky():
        raise ConnectionError("down")

    handle = flaky.enqueue()
    queue.drain()

    assert told == [(11, "ConnectionError('down')")]
    task = handle.get()
    assert timedelta(minutes=15) < task.ended_at - task.created_at < timedelta(minutes=25)


def test_limits_hold_without_waiting_them_out(app, queue):
    running, most = [], []

    @app.task(rate_limit="2/h", max_running=1)
    def call_vendor():
        running.append(1)
        time.sleep(0.01)
        most.append(len(running))
        running.pop()

    call_vendor.enqueue_many([{}] * 5)
    queue.drain()

    starts = sorted(task.started_at for task in queue.tasks(state="completed"))
    assert most == [1] * 5
    assert all(starts[n + 2] - starts[n] >= timedelta(hours=1) for n in range(3))


def test_dependencies_run_in_order_and_a_failed_parent_blocks(app, queue, note):
    @app.task(retries=0, process=True)
    def join() -> str:
        first, second = current_task().parents
        return first + second

    parts = [note.options(delay=DAY).enqueue("a"), note.enqueue("b")]
    joined, broken = join.options(depends_on=parts).enqueue(), join.enqueue()
    blocked = note.options(depends_on=[broken]).enqueue("never")
    queue.drain()

    assert joined.result(0) == "ab"
    with pytest.raises(TaskFailed, match="not enough values"):
        broken.result(0)
    assert [(task.id, task.state) for task in queue.enqueued()] == [(blocked.id, "blocked")]
    app.admin.delete(broken.id)
    with pytest.raises(TaskCanceled, match=broken.id):
        blocked.result(0)


def test_it_runs_what_handlers_enqueue_on_whatever_queue(app, queue, note, ran):
    @app.task
    def follow_up():
        note.options(queue="new", delay=60).enqueue("later")

    follow_up.enqueue()
    queue.drain()
    assert ran == ["later"]


def test_schedules_do_not_fire_but_their_tasks_can_be_enqueued(app, queue, ran):
    @app.cron(every=1)
    def sweep():
        ran.append("swept")

    sweep.options(delay=60).enqueue()
    queue.drain()
    assert ran == ["swept"]


def test_a_time_out_takes_real_time_and_another_tasks_delay_does_not_set_it_off(app, queue, note):
    @app.task(timeout=30, retries=0)
    def nap(seconds: float):
        time.sleep(seconds)

    note.options(delay=DAY).enqueue("later")
    rested, overslept = nap.enqueue(0.1), nap.options(timeout=0.05).enqueue(2)
    queue.drain()

    assert (rested.get().state, overslept.get().error) == ("completed", "timed out after 0.05 s")


def test_a_queue_that_never_empties_fails_the_test(app, queue):
    @app.task
    def for_ever():
        raise Retry(delay=60, count=False)

    for_ever.enqueue()
    with pytest.raises(TimeoutError, match="left: for_ever"):
        queue.drain(timeout=0.5)


def test_a_drain_ends_with_its_last_task_and_not_with_an_idle_wait(app, queue, monkeypatch):
    monkeypatch.setattr("workqueue.store.fleet.IDLE_SECONDS", 600)
    nap = app.task(name="nap")(lambda: time.sleep(0.1))

    @app.task
    def wait_for_nap():
        time.sleep(0.1)
        nap.options(delay=DAY).enqueue().result()

    handle = wait_for_nap.enqueue()
    queue.drain(timeout=10)

    assert handle.get().state == "completed"
