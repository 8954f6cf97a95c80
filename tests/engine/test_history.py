import pytest

from tests.engine.jobs import TARGET, move_clock
from tests.support.waiting import eventually
from workqueue import TaskNotFound

DAY = 24 * 3600


def test_once_retention_has_passed_the_keys_are_back_at_their_baseline(project, wq, server):
    project.worker(TARGET)
    baseline = set(server.client.keys())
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
    eventually(lambda: set(server.client.keys()) <= baseline, explain=server.client.keys)


def test_history_keeps_to_its_budget_oldest_out_first(project, wq):
    project.worker(TARGET, WORKQUEUE_COMPLETED_BYTES="200KiB", WORKQUEUE_FAILED_BYTES="100KiB")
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
