"""From stored format 1, whose saved data set has a worker that held a task."""

import pytest

from chaos.leaks import PERMANENT_KEYS, lasting_keys
from tests.engine.jobs import TARGET, move_clock, release
from tests.engine.test_stored_formats import FORMATS, restore
from tests.support.waiting import eventually
from workqueue import Conflict, WorkQueue

META = "{task_queue}:meta"


@pytest.fixture(autouse=True)
def _old_data(server):
    restore(server, FORMATS / "1.json")


def is_migrated(server):
    return server.client.hmget(META, "format", "migration") == [b"2", None]


@pytest.mark.slow
def test_nothing_is_migrated_while_an_old_worker_is_live(project, wq, server):
    (old,) = server.client.zrange("{task_queue}:workers", 0, -1)
    subscription = server.client.pubsub()
    subscription.subscribe(b"{task_queue}:inbox:" + old)
    project.producer()
    worker = project.worker(TARGET, wait=False).says("Workers of an older release are running")
    tasks = [
        wq.enqueue("job"),
        wq.enqueue("job", delay=0.1),
        wq.enqueue("job", depends_on=["failed"]),
    ]
    tasks.pop().cancel()

    assert worker.http.get("/ready").is_success
    assert server.client.hget(META, "format") == b"1"
    assert not server.client.exists("{task_queue}:settling")

    subscription.close()
    release(project)
    assert all(task.result(30) for task in tasks)
    assert is_migrated(server)
    assert [
        attempt.error for attempt in project.wait_for_state("active", "completed").attempts
    ] == [None]


def test_a_unique_key_stays_held_for_its_type_and_a_limit_keeps_what_it_holds_back(
    project, wq, server
):
    def check_keys(other_type):
        assert wq.enqueue("job", unique="key").id == "scheduled"
        assert len({wq.enqueue(other_type, unique="key").id for _ in range(2)} - {"scheduled"}) == 1

    check_keys("before")
    with pytest.raises(Conflict, match="until every worker runs this release"):
        wq.enqueue("job", unique="key", debounce=1)
    with pytest.raises(Conflict, match="allow_failure cannot be used until"):
        wq.enqueue("job", depends_on=["scheduled"], allow_failure=True)
    with pytest.raises(Conflict, match="signals cannot be used until"):
        wq.handle("scheduled").signal("go")
    move_clock(server, 10)
    project.worker(TARGET)

    check_keys("after")
    assert wq.admin.queue_stats()[2].held_back == 1
    wq.admin.cancel("scheduled")
    assert wq.enqueue("job", unique="key").id != "scheduled"
    move_clock(server, 3600)
    assert wq.handle("held-back").result(10)


@pytest.mark.slow
def test_a_starting_producer_migrates(project, server):
    move_clock(server, 10)
    project.producer()

    eventually(lambda: is_migrated(server))


def test_any_process_can_take_the_next_step_and_all_is_counted_once(
    wq, server, project, monkeypatch
):
    monkeypatch.setattr("workqueue.store.migration._DEAD_FOR_SECONDS", 0)
    move_clock(server, 10)
    wq.admin.delete("completed")  # its result stays, for the task that is blocked
    assert [wq.store.migration.step() for _ in range(2)] == ["dead_workers", "more"]
    while WorkQueue(server.url).store.migration.step() != "done":
        wq.enqueue("job", queue="low")

    history = wq.admin.history_stats()
    assert history.needed_bytes == len(server.client.hvals("{task_queue}:pinned")[0])
    assert history.unread_bytes > 0
    assert (
        server.client.zrange("{task_queue}:type_bytes", 0, -1, withscores=True)[0][1]
        == history.failed_bytes
    )

    wq.admin.resume("low")
    wq.admin.limits.delete("limited")
    wq.admin.schedules.delete("nightly")
    release(project)
    assert project.run("worker", TARGET, "--burst", "--queues", "low").returncode == 0
    for _ in range(2):
        wq.admin.apply_to_matching("delete")
    left = lasting_keys(server.client) - PERMANENT_KEYS
    assert [key for key in left if ":starts:" not in key] == []
    assert not [name for name in server.client.hkeys(META) if name.startswith(b"bytes")]


def test_a_limit_that_is_changed_in_mid_migration_strands_no_task(project, wq, server, monkeypatch):
    monkeypatch.setattr("workqueue.store.migration._DEAD_FOR_SECONDS", 0)
    move_clock(server, 10)
    assert [wq.store.migration.step() for _ in range(2)] == ["dead_workers", "more"]

    wq.admin.limits.delete("limited")
    project.worker(TARGET)

    assert wq.handle("held-back").result(10)


@pytest.mark.slow
def test_tasks_that_lost_their_entries_long_ago_are_found(project, server):
    server.client.delete("{task_queue}:queue:low")
    move_clock(server, 10)

    project.worker(TARGET)

    assert "removed it from the list" in project.wait_for_state("pending", "canceled").error


def test_the_types_of_old_and_waiting_workers_go_to_no_fallback(project, wq, server):
    (old,) = server.client.zrange("{task_queue}:workers", 0, -1)
    subscription = server.client.pubsub()
    subscription.subscribe(b"{task_queue}:inbox:" + old)
    project.write(
        "video.py", "import workqueue\nwq = workqueue.WorkQueue()\nwq.task(name='video')(lambda: 1)"
    )
    project.worker("video:wq", wait=False).says("older release").stop()
    tasks = [wq.enqueue("video"), wq.enqueue("nothing")]
    server.client.delete("{task_queue}:workers", "{task_queue}:profiles")  # the old worker has left

    project.worker()

    wq.enqueue("generate_pdf").result(10)
    assert [task.get().state for task in tasks] == ["pending", "pending"]
