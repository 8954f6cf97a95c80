"""Time-outs, cancels and crashes on each of the three pools."""

import psutil
import pytest

from tests.python.apps import stubborn as tasks
from tests.python.events import details, wait_for
from tests.support.project import is_gone
from tests.support.waiting import eventually
from workqueue import TaskCanceled, TaskFailed

pytestmark = pytest.mark.usefixtures("shared")


def check_that_it_was_stopped(project, handle, pool):
    if pool == "async":
        wait_for(project, handle, "interrupted")
    elif pool == "process":
        child = int(wait_for(project, handle, "started"))
        eventually(lambda: not psutil.pid_exists(child))


@pytest.mark.parametrize("pool", tasks.holds)
def test_a_timed_out_attempt_is_a_failure_and_is_retried(shared, pool):
    handle = tasks.holds[pool].options(timeout=0.5, retries=1).enqueue()

    assert handle.result(30) == 2
    task = handle.get()
    assert [attempt.error for attempt in task.attempts] == ["timed out after 0.5 s", None]
    assert task.retries == 0
    check_that_it_was_stopped(shared, handle, pool)


@pytest.mark.parametrize("pool", tasks.holds)
def test_a_canceled_attempt_ends_and_is_not_retried(shared, pool):
    handle = tasks.holds[pool].enqueue()
    wait_for(shared, handle, "started")
    handle.cancel()

    with pytest.raises(TaskCanceled):
        handle.result(30)
    check_that_it_was_stopped(shared, handle, pool)
    assert tasks.pids[pool].enqueue().result(30)
    assert len(details(shared, handle, "started")) == 1


def test_a_thread_sees_its_time_out_and_its_late_result_is_ignored(shared):
    handle = tasks.watch_canceled.options(timeout=0.2, retries=0).enqueue()
    wait_for(shared, handle, "noticed")

    with pytest.raises(TaskFailed, match="timed out"):
        handle.result(30)
    assert handle.get().result is None


def test_a_thread_sees_its_cancel(shared):
    handle = tasks.watch_canceled.enqueue()
    wait_for(shared, handle, "started")
    handle.cancel()

    wait_for(shared, handle, "noticed")
    assert shared.wait_for_state(handle, "canceled").result is None


def test_a_new_task_runs_when_every_thread_is_stuck_past_its_timeout(shared):
    stuck = tasks.holds["thread"].options(timeout=0.2, retries=0).enqueue_many([{}] * 6)

    assert tasks.pids["thread"].enqueue().result(30) == shared.running.pid
    for handle in stuck:
        shared.wait_for_state(handle, "failed")


def test_a_child_is_reused(shared):
    pids = {handle.result(30) for handle in tasks.pids["process"].enqueue_many([{}] * 5)}

    assert len(pids) == 1
    assert pids != {shared.running.pid}


def test_a_child_that_died_while_idle_costs_no_attempt():
    child = psutil.Process(tasks.pids["process"].enqueue().result(30))
    child.kill()
    eventually(lambda: is_gone(child))

    assert tasks.pids["process"].options(retries=0, timeout=0.2).enqueue().result(30) != child.pid


@pytest.mark.parametrize("after_forking", [False, True])
def test_a_segfault_fails_only_that_attempt(shared, after_forking):
    handle = tasks.segfault.enqueue(after_forking)

    assert handle.result(30) == "survived"
    assert handle.get().attempts[0].error == "its child process died, with signal SIGSEGV"
    assert shared.running.is_running


def test_the_programs_that_a_child_started_are_killed_with_it(shared):
    handle = tasks.run_a_program.enqueue()
    program = psutil.Process(int(wait_for(shared, handle, "started")))
    handle.cancel()

    eventually(lambda: is_gone(program))
