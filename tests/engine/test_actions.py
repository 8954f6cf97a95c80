"""Cancel, retry, delete and unique keys, as the workers honour them."""

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually
from workqueue import Conflict, TaskCanceled, TaskNotFound


def one_in_each_waiting_state(project, wq):
    """Leaves a worker running, with the queue `low` paused."""
    worker = project.worker(TARGET)
    wq.admin.pause("low")
    wq.admin.limits.put("limited", {"rate_limit": "1/h"})
    wq.enqueue("limited").result(10)
    tasks = {
        "pending": wq.enqueue("job", queue="low"),
        "held back": wq.enqueue("limited"),
        "scheduled": wq.enqueue("job", delay=3600),
        "blocked": wq.enqueue("job", depends_on=[wq.enqueue("parent", delay=3600, id="parent")]),
        "retry": wq.enqueue("job", {"fail": 1}, retries=1, backoff=3600),
    }
    project.wait_for_state(tasks["retry"], "retry")
    assert tasks["held back"].get().waiting_for.startswith("the limit limited: it allows 1/h")
    return worker, tasks


def open_every_gate(wq):
    wq.admin.resume("low")
    wq.admin.limits.delete("limited")
    wq.admin.retry("parent")
    wq.admin.apply_to_matching("retry", state="scheduled")
    wq.admin.apply_to_matching("retry", state="retry")


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_a_canceled_or_deleted_task_does_not_run_after_a_restart(project, wq, server, action):
    worker, tasks = one_in_each_waiting_state(project, wq)
    for task in tasks.values():
        wq.admin.apply(action, task.id)
    worker.kill()
    before = len(starts(project))
    open_every_gate(wq)

    assert project.worker(TARGET, "--burst", wait=False).exit_code() == 0
    assert [start["type"] for start in starts(project)[before:]] == ["parent"]
    for task in tasks.values():
        with pytest.raises(TaskCanceled if action == "cancel" else TaskNotFound):
            task.result(0)
    assert server.client.keys("*stale*") == []


def test_cancel_and_then_retry_runs_a_task_once(project, wq):
    wq.enqueue("job", queue="low")
    _, tasks = one_in_each_waiting_state(project, wq)
    wq.enqueue("ahead of nothing", queue="low")
    for task in tasks.values():
        task.cancel()
        wq.admin.retry(task.id)
    open_every_gate(wq)

    for state, task in tasks.items():
        task.result(10)
        assert len(starts(project, task)) == (2 if state == "retry" else 1)


def test_a_running_task_is_told_and_not_retried(project, wq):
    project.worker(TARGET)
    task = wq.enqueue("job", {"until": "never", "fail": 9}, retries=5)
    eventually(lambda: starts(project))
    with pytest.raises(Conflict, match="cancel it first"):
        wq.admin.delete(task.id)

    task.cancel()

    project.wait_for_state(task, "canceled")
    assert eventually(lambda: starts(project, task, "ends.txt"))[0]["canceled"]
    wq.enqueue("nothing").result(10)
    assert len(starts(project)) == 1


@pytest.mark.slow
def test_a_cancel_outlives_the_worker_that_was_to_be_told(project, wq):
    worker = project.worker(TARGET)
    task = wq.enqueue("job", {"until": "never"})
    eventually(lambda: starts(project))
    worker.kill()
    assert task.cancel().cancel_requested
    project.worker(TARGET)

    project.wait_for_state(task, "canceled")
    assert len(starts(project)) == 1


def test_a_unique_key_is_free_again_however_its_task_ends(project, wq):
    def enqueue(**payload):
        task = wq.enqueue("job", payload, unique="key")
        assert task.id not in seen
        seen.add(task.id)
        return task

    seen = set()
    enqueue().cancel()
    wq.admin.delete(enqueue().id)
    worker = project.worker(TARGET)
    project.wait_for_state(enqueue(), "completed")
    failed = project.wait_for_state(enqueue(fail=9), "failed")

    crashed = enqueue(until="go")
    project.wait_for_state(crashed, "active")
    worker.kill()
    assert wq.enqueue("job", unique="key").id == crashed.id
    with pytest.raises(Conflict, match="unique key"):
        wq.admin.retry(failed.id)
    release(project)
    project.worker(TARGET)
    crashed.result(20)
    enqueue().result(10)


def test_deleting_the_tasks_of_a_queue_that_nobody_serves_leaves_nothing(wq, server):
    for count, size in ((400, 30_000), (2500, 1)):
        task = {"type": "job", "queue": "typo", "payload": {"text": "x" * size}}
        ids = [handle.id for handle in wq.enqueue_many([task] * count)]

        assert wq.admin.apply_to_ids("delete", ids[::-1]) == count
        assert server.client.keys("*typo*") == []


def test_a_task_that_gave_no_retries_shows_its_handlers(project, wq):
    project.worker(TARGET)
    shown = [wq.enqueue(task_type, delay=60).get().retries for task_type in ("nothing", "other")]

    assert shown == [10, 0]
