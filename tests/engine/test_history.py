from itertools import product

import pytest

from chaos.leaks import lasting_keys
from tests.engine.jobs import TARGET, move_clock
from tests.support.waiting import eventually
from workqueue import TaskNotFound

DAY = 24 * 3600
KIB = 1024
BUDGETS = {"WORKQUEUE_COMPLETED_BYTES": "200KiB", "WORKQUEUE_FAILED_BYTES": "100KiB"}
PAD = {"pad": "x" * 5000}


def settle(project):
    eventually(lambda: project.count("pending") == project.count("active") == 0, 60)


def stats_reach(wq, condition):
    return eventually(lambda: condition(wq.admin.history_stats()), explain=wq.admin.history_stats)


def test_once_retention_has_passed_the_keys_are_back_at_their_baseline(project, wq, server):
    project.worker(TARGET)
    baseline = lasting_keys(server.client)
    wq.admin.limits.put("limited", {"max_running": 1, "key": "n"})
    done = wq.enqueue("job", unique="key", id="named", metadata={"a": 1})
    failed = wq.enqueue("job", {"fail": 9}, retries=2)
    orphan = wq.enqueue("job", depends_on=[done, failed])
    wq.enqueue_many({"type": "limited", "payload": {"n": n % 3}} for n in range(30))
    wq.enqueue_many([{"type": "nothing"}] * 2500)
    wq.enqueue("job", delay=9).cancel()
    eventually(lambda: project.count("completed") == 2531 and project.count("failed") == 1)
    wq.admin.limits.delete("limited")

    move_clock(server, DAY + 1)
    eventually(lambda: project.count("completed") == project.count("canceled") == 0)
    with pytest.raises(TaskNotFound, match="no longer kept"):
        done.get()
    assert (failed.get().state, orphan.get().state) == ("failed", "blocked")

    move_clock(server, 29 * DAY)
    assert "no longer kept" in project.wait_for_state(orphan, "canceled").error
    move_clock(server, DAY + 1)
    eventually(lambda: lasting_keys(server.client) <= baseline, explain=server.client.keys)
    assert not [name for name in server.client.hkeys("{task_queue}:meta") if b"bytes" in name]


def test_history_keeps_to_its_budget_oldest_out_first(project, wq):
    project.worker(TARGET, **BUDGETS, WORKQUEUE_UNREAD_BYTES=0)
    waiting = wq.enqueue("job", delay=3600)
    for payload in ({}, {"fail": 9}):
        first = wq.enqueue("job", payload)
        wq.enqueue_many([{"type": "job", "payload": {**payload, "pad": "x" * 500}}] * 1000)
        eventually(lambda: project.count("pending") == project.count("active") == 0, 60)
        project.wait_for_state(wq.enqueue("job", payload), "completed", "failed")
        with pytest.raises(TaskNotFound):
            first.get()

    assert 50 < project.count("completed") < 200 * 1024 / 1000
    assert 10 < project.count("failed") < 100 * 1024 / 500
    assert waiting.get().state == "scheduled"
    assert sum(queue.total_done + queue.total_failed for queue in wq.admin.queue_stats()) == 2004


def test_a_flood_of_failures_is_trimmed_before_any_other_and_that_is_shown(project, wq):
    worker = project.worker(TARGET, **BUDGETS)
    rare = wq.enqueue("job", {"fail": 9, "error": "HTTP 507"})
    project.wait_for_state(rare, "failed")

    flood = wq.enqueue_many([{"type": "job", "payload": {"fail": 9, **PAD}}] * 200)
    settle(project)

    stats_reach(wq, lambda stats: 80 * KIB < stats.failed_bytes <= 100 * KIB)
    assert rare.get().state == flood[-1].get().state == "failed"
    trimmed = wq.admin.history_stats().trimmed_failed
    assert trimmed == 201 - project.count("failed")
    worker.says("failed tasks were trimmed early")
    assert f"{trimmed} failed tasks trimmed early" in project.run("stats").stdout
    http = project.producer().http
    assert http.get("/api/v1/queues/stats").json()["history"]["trimmed_failed"] == trimmed
    assert f'trimmed_total{{state="failed"}} {trimmed}' in http.get("/metrics/prometheus").text
    assert f"have lost {trimmed} older tasks" in http.get("/ui/failures").text


def test_a_flood_whose_errors_all_differ_is_trimmed_first_too(project, wq):
    project.worker(TARGET, **BUDGETS)
    wq.enqueue_many([{"type": "card", "payload": {"fail": 9}}] * 20)
    errors = ("".join(letters) for letters in product("abcde", repeat=3))
    wq.enqueue_many({"type": "job", "payload": {"fail": 9, "error": e, **PAD}} for e in errors)
    settle(project)

    stats_reach(wq, lambda stats: stats.trimmed_failed and stats.failed_bytes <= 100 * KIB)
    assert len(wq.admin.tasks(type="card").tasks) == 20


def test_room_is_never_made_by_canceling_a_task(project, wq):
    flood = wq.enqueue_many([{"type": "job", "payload": {"fail": 1, **PAD}}] * 100)
    dependent = wq.enqueue("nothing", depends_on=flood)
    rare = wq.enqueue("job", {"fail": 9, "error": "HTTP 507"}, queue="low")
    project.worker(TARGET, **BUDGETS)
    settle(project)

    stats_reach(wq, lambda stats: stats.needed_bytes > 400 * KIB)
    assert (project.count("failed"), rare.get().state) == (101, "failed")
    assert dependent.get().state == "blocked"

    wq.admin.delete(dependent.id)
    stats_reach(wq, lambda stats: stats.failed_bytes <= 100 * KIB and not stats.needed_bytes)


def test_results_wait_beyond_the_budget_until_they_are_read(project, wq):
    project.worker(TARGET, **BUDGETS)
    tasks = wq.enqueue_many([{"type": "job", "payload": PAD}] * 200)
    settle(project)
    assert len(wq.admin.tasks(state="completed", limit=1000).tasks) == 200

    assert all(task.result(0)["payload"] == PAD for task in tasks[:100])
    assert all(task.get().result["payload"] == PAD for task in tasks[100:])

    stats_reach(wq, lambda stats: not stats.unread_bytes and stats.completed_bytes <= 200 * KIB)


def test_unread_results_have_a_ceiling_and_ten_minutes(project, wq, server):
    project.worker(TARGET, **BUDGETS, WORKQUEUE_UNREAD_BYTES="1MiB")
    wq.enqueue_many([{"type": "job", "payload": PAD}] * 200)
    settle(project)
    stats_reach(wq, lambda stats: 1000 * KIB < stats.unread_bytes <= 1024 * KIB)

    move_clock(server, 601)

    stats_reach(wq, lambda stats: stats.unread_bytes + stats.completed_bytes <= 200 * KIB)


def test_a_result_outlives_tasks_that_have_none_but_does_not_crowd_out_the_newest(project, wq):
    project.worker(TARGET, **BUDGETS, WORKQUEUE_UNREAD_BYTES=0)
    first = wq.enqueue("job")
    first.result(10)
    wq.enqueue_many([{"type": "nothing"}] * 3000)
    settle(project)
    assert first.result(0)["payload"] == {}

    wq.enqueue_many([{"type": "job", "payload": PAD}] * 100)
    settle(project)
    last = wq.enqueue("nothing")
    project.wait_for_state(last, "completed")
    project.wait_for_state(wq.enqueue("job", PAD), "completed")
    stats_reach(wq, lambda stats: stats.completed_bytes <= 200 * KIB)
    assert last.result(0) is None


def test_completed_tasks_are_listed_newest_first_wherever_they_are_kept(project, wq):
    tasks = wq.enqueue_many([{"type": name} for name in ("job", "nothing", "job")] * 50)
    project.worker(TARGET)
    settle(project)
    for task in tasks[::3]:
        task.get()

    listed, cursor = [], None
    while not listed or cursor:
        page = wq.admin.tasks(state="completed", limit=7, cursor=cursor)
        listed, cursor = listed + [(task.ended_at, task.id) for task in page.tasks], page.next

    assert listed == sorted(listed, reverse=True)
    assert sorted(task_id for _, task_id in listed) == sorted(task.id for task in tasks)


@pytest.mark.parametrize("ending", ["failed", "canceled"])
def test_results_kept_for_an_ended_dependent_count_in_the_budget(project, wq, server, ending):
    project.worker(TARGET, **BUDGETS, WORKQUEUE_UNREAD_BYTES=0)
    rare = wq.enqueue("job", {"fail": 9, "error": "HTTP 507"})
    for _ in range(5):
        wq.admin.pause("default")
        parts = wq.enqueue_many([{"type": "job", "payload": PAD}] * 15)
        total = wq.enqueue("job", {"fail": 9}, depends_on=parts)
        if ending == "canceled":
            total.cancel()
        wq.admin.resume("default")
        settle(project)
    wq.enqueue_many([{"type": "job", "payload": PAD}] * 30)
    settle(project)

    def pinned():
        return sum(map(len, server.client.hvals("{task_queue}:pinned")))

    eventually(lambda: pinned() <= wq.admin.history_stats().failed_bytes <= 100 * KIB)
    assert rare.get().state == "failed"
    if ending == "failed":
        assert total.get().state == "failed"


def test_failures_are_grouped_by_type_and_cause_not_by_particulars(project, wq):
    errors = [
        "no user 17 at 'a@example.com'",
        "no user 90210 at 'b@example.org'",
        "no user 404 at 'c@example.net'",
        "HTTP 503 from https://example.com/orders/1",
        "HTTP 503 from https://example.com/orders/2",
        "HTTP 404 from https://example.com/orders/3",
    ]
    wq.enqueue_many({"type": "job", "payload": {"fail": 1, "error": error}} for error in errors)
    project.worker(TARGET)
    eventually(lambda: project.count("failed") == 6)

    groups = wq.admin.failure_groups().groups
    assert [(group.count, group.error[:7]) for group in groups] == [
        (3, "no user"),
        (2, "HTTP 50"),
        (1, "HTTP 40"),
    ]
    assert wq.admin.apply_to_matching("retry", group=groups[0].id) == 3
    assert wq.admin.apply_to_matching("delete", group=groups[1].id) == 2
    eventually(lambda: project.count("completed") == 3)
    assert [group.id for group in wq.admin.failure_groups().groups] == [groups[2].id]
