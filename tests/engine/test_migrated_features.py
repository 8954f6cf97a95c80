"""Each feature of 0.1.0, and a backlog, through the migration. formats/make_1.py saved the data."""

import re
import shutil

import pytest

from chaos.leaks import PERMANENT_KEYS, lasting_keys
from tests.engine.jobs import move_clock, release
from tests.engine.test_stored_formats import FORMATS, HOUR, restore
from tests.support.waiting import eventually
from workqueue import WorkQueue

MANY = 700


@pytest.fixture
def migrate(server, monkeypatch):
    monkeypatch.setattr("workqueue.store.migration._DEAD_FOR_SECONDS", 0)

    def run():
        app = WorkQueue(server.url)
        eventually(lambda: app.store.migration.step() == "done")
        app.close()

    return run


def start_worker(project):
    shutil.copy(FORMATS / "features.py", project.folder)
    (project.folder / "worker.py").unlink(missing_ok=True)
    return project.worker("features:wq", HAS_VIDEO=1, WORKQUEUE_CONCURRENCY=10)


def as_then(now, then):
    """`now` without the fields that have been added since."""
    if hasattr(now, "model_dump"):
        now = now.model_dump(mode="json")
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_then(now[name], then[name]) for name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then, strict=True))
    return now


def without(names, views):
    return [{name: view[name] for name in view.keys() - names} for view in views]


def check_counts(wq, saved):
    queues = without({"oldest_age", "pending", "active"}, saved["queues"])
    stats = wq.admin.queue_stats()
    assert as_then(stats, queues) == queues
    assert [queue.pending + queue.active for queue in stats] == [
        queue["pending"] + queue["active"] for queue in saved["queues"]
    ]


def check_nothing_is_left(wq, server):
    for _ in range(2):
        wq.admin.apply_to_matching("delete")
    left = lasting_keys(server.client) - PERMANENT_KEYS
    # These go when they expire, or once a worker runs again.
    assert [key for key in left if not re.search(":(starts|schedules|ticks|cleared)", key)] == []
    assert not [name for name in server.client.hkeys("{task_queue}:meta") if b"bytes" in name]


@pytest.mark.parametrize("is_migrated", [False, True], ids=["before", "after"])
def test_all_reads_as_the_release_gave_it(wq, server, migrate, is_migrated):
    saved = restore(server, FORMATS / "1-features.json")
    # Without a live worker, nothing says how many retries a task's function has.
    tasks = without({"waiting_for", "retries"}, saved["tasks"])
    running = [task for task in tasks if task["state"] == "active"]
    if is_migrated:
        migrate()
        for task in running:
            task["state"] = "canceled" if task["cancel_requested"] else "pending"
            del task["attempts"], task["started_at"], task["ended_at"]
            del task["cancel_requested"], task["error"]
    else:
        check_counts(wq, saved)

    for task in tasks:
        assert as_then(wq.admin.get(task["id"]), task) == task
    assert as_then(wq.admin.failure_groups().groups, saved["groups"]) == saved["groups"]
    (yearly,) = saved["schedules"]
    assert as_then(wq.admin.schedules.get("yearly"), yearly) == yearly


@pytest.mark.slow
def test_each_task_runs_once_when_it_may(project, wq, server, migrate):
    saved = restore(server, FORMATS / "1-features.json")
    ids = {task["payload"].get("name"): task["id"] for task in saved["tasks"]}
    expected = []

    def check_starts(names):
        expected.extend(names.split())
        assert sorted(project.wait_for_lines(len(expected), "starts.txt")) == sorted(expected)

    wq.admin.pause("high")  # or its export might get the one slot first
    migrate()
    worker = start_worker(project)
    check_starts(
        "running running-after-a-crash running-tick running-progress running-export "
        "video pending pending-odd bare"
    )
    tick = wq.admin.schedules.get("tick")
    assert (tick.last_task_id, tick.skips) == (ids["running-tick"], 1)
    assert wq.enqueue("job", unique="held").id == ids["running-progress"]

    wq.admin.resume("high")
    release(project)
    check_starts("export-1 export-2 export-high fan-in")
    starts = project.lines("starts.txt")
    assert starts.index("export-1") < starts.index("export-2")
    parents = [["result"], ["deleted"], ["running"], ["result"]]
    assert wq.handle(ids["fan-in"]).result(10) == ["fan-in", *parents]

    wq.admin.resume("low")
    for name in ("failed", "failed-too", "canceled", "orphan", "retry", "scheduled"):
        wq.admin.retry(ids[name])
    check_starts("paused failed failed-too after-failed canceled orphan retry scheduled")
    assert worker.stop() == 0

    move_clock(server, HOUR)
    worker = start_worker(project)
    check_starts("call blocked-and-delayed running-tick")
    wq.admin.limits.put("vendor", {"rate_limit": "10/s"})
    check_starts("sms-2")
    assert worker.stop() == 0


@pytest.mark.slow
def test_a_backlog_of_many_steps_is_counted_and_runs_once(project, wq, server, migrate):
    saved = restore(server, FORMATS / "1-backlog.json.xz")
    migrate()
    check_counts(wq, saved)
    assert sum(queue.held_back for queue in wq.admin.queue_stats()) == MANY

    move_clock(server, HOUR)
    release(project)
    worker = start_worker(project)
    counts = dict.fromkeys(("rated", "own", "scheduled", "blocked", "unlinked"), MANY)
    counts["pending"] = 5 * MANY
    due = [f"{name}-{i}" for name, count in counts.items() for i in range(count)]
    project.wait_for_lines(len(due), "starts.txt", 60)
    assert worker.stop() == 0

    assert sorted(name for name in project.lines("starts.txt") if "tick" not in name) == sorted(due)
    results = [task.result for task in wq.admin.tasks(q='"blocked-', limit=1000).tasks]
    assert sorted(results) == sorted(
        [f"blocked-{i}", [f"done-{i}"], [f"pending-{i}"]] for i in range(MANY)
    )
    wq.admin.limits.delete("odd type: 100%")
    check_nothing_is_left(wq, server)
