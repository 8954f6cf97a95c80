"""Another client empties a queue's list."""

import pytest

from chaos.leaks import PERMANENT_KEYS, lasting_keys
from tests.engine.jobs import TARGET, move_clock, starts
from tests.support.waiting import eventually

REASON = "another client removed it from the list task_queue"


@pytest.mark.parametrize("then", ["nothing", "an enqueue", "a bare entry"])
def test_the_tasks_are_canceled_and_leave_nothing_behind(project, wq, server, then):
    tasks = wq.enqueue_many([{"type": "job"}] * 1500)
    dependent, other = wq.enqueue("job", depends_on=tasks[:1]), wq.enqueue("job", queue="low")
    server.client.delete("task_queue")
    if then == "an enqueue":
        wq.enqueue("job")
    elif then == "a bare entry":
        server.client.rpush("task_queue", '{"type": "job"}')

    worker = project.worker(TARGET).says("1500 of its tasks are canceled")

    assert (tasks[0].get().error, project.count("canceled")) == (REASON, 1501)
    assert (dependent.get().state, other.result(10)["payload"]) == ("canceled", {})
    eventually(lambda: project.count("completed") == (1 if then == "nothing" else 2))
    wq.admin.retry(tasks[1].id)
    tasks[1].result(10)
    worker.stop()
    wq.admin.apply_to_matching("delete")
    assert lasting_keys(server.client) <= PERMANENT_KEYS


def test_a_unique_key_is_free_at_once(wq, server):
    lost = wq.enqueue("job", unique="report")
    server.client.delete("task_queue")

    new = wq.enqueue("job", unique="report")

    assert wq.enqueue("job", unique="report").id == new.id != lost.id
    lost.cancel()
    assert [task.id for task in wq.admin.tasks(state="pending").tasks] == [new.id]
    assert wq.admin.count_pending() == 1


def test_tasks_that_are_pushed_afterwards_are_safe_even_if_the_clock_goes_back(project, wq, server):
    worker = project.worker(TARGET, WORKQUEUE_GRACE=0, WORKQUEUE_CONCURRENCY=1)
    handed_back = wq.enqueue("job", {"until": "go"})
    eventually(lambda: starts(project))
    lost = wq.enqueue("job")
    wq.admin.pause("default")
    server.client.delete("task_queue")
    worker.stop()
    move_clock(server, -3600)
    later = wq.enqueue("job")

    project.worker(TARGET)

    assert project.wait_for_state(lost, "canceled").error == REASON
    eventually(lambda: not server.client.exists("{task_queue}:cleared"))
    assert [task.id for task in wq.admin.tasks(state="pending").tasks] == [handed_back.id, later.id]


def test_a_task_that_was_popped_is_canceled_once_the_list_has_run_empty(project, wq, server):
    first, second = wq.enqueue("job"), wq.enqueue("job")
    server.client.lpop("task_queue")

    project.worker(TARGET)

    assert project.wait_for_state(first, "canceled").error == REASON
    assert second.get().state == "completed"
