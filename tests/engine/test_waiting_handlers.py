"""A handler that calls result() must not deadlock its worker."""

import psutil
import pytest

from tests.engine.durable import TARGET
from tests.engine.test_workflows import SMALL
from tests.support.waiting import eventually
from workqueue import TaskFailed


@pytest.mark.parametrize("pool", ["thread", "async"])
@pytest.mark.slow
def test_more_waiting_handlers_than_slots_all_finish(project, wq, pool):
    wq.admin.pause("default")
    payloads = [{"n": 10}, *[{"n": 1, "delay": 0.2}] * 10, *[{"n": 2}] * 300]
    handles = wq.enqueue_many({"type": f"wait in {pool}", "payload": each} for each in payloads)
    worker = project.worker(TARGET, **SMALL)
    wq.admin.resume("default")

    assert [handle.result(60) for handle in handles] == [each["n"] for each in payloads]
    assert psutil.Process(worker.pid).num_threads() < 100


@pytest.mark.slow
def test_so_do_those_that_wait_on_threads_of_their_own(project, wq):
    handles = wq.enqueue_many([{"type": "gather_on_threads"}] * 10)
    project.worker(TARGET, **SMALL)

    assert [handle.result(60) for handle in handles] == [[2, 4]] * 10


@pytest.mark.slow
def test_one_gives_way_when_all_of_a_limits_holders_wait_for_its_slots(project, wq):
    handles = wq.enqueue_many([{"type": "two at a time", "payload": {"n": 1}}] * 2)
    project.worker(TARGET, **SMALL)

    ended = [project.wait_for_state(handle, "completed", "failed") for handle in handles]
    assert sorted(task.state for task in ended) == ["completed", "failed"]


@pytest.mark.slow
def test_a_child_process_is_lent_and_then_let_go(project, wq):
    worker = project.worker(TARGET, **SMALL)
    assert wq.enqueue("wait in process", {"n": 0}).result(60) == 0
    usual = len(worker.descendants())

    assert wq.enqueue("wait in process", {"n": 2}).result(60) == 2
    eventually(lambda: len(worker.descendants()) == usual, 30)
    assert wq.enqueue("wait in process", {"n": 1}).result(60) == 1


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["thread", "process"])
def test_waiting_for_a_task_that_needs_ones_own_slot_is_an_error(project, wq, pool):
    project.worker(TARGET, **SMALL)

    with pytest.raises(TaskFailed, match=f"the limit alone in {pool} .* could never start"):
        wq.enqueue(f"alone in {pool}", {"n": 1}).result(30)
    eventually(lambda: project.count("completed") == 1)


@pytest.mark.slow
def test_a_coroutine_that_blocks_the_loop_for_its_own_task_is_told(project, wq):
    project.worker(TARGET, **SMALL)

    assert wq.enqueue("blocking", {"child": "wait in thread"}).result(30) == 0
    with pytest.raises(TaskFailed, match=r"await handle\.aresult"):
        wq.enqueue("blocking", {"child": "wait in async"}).result(30)
    eventually(lambda: project.count("completed") == 3)
