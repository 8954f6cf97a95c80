"""The three pools side by side, and a worker's life around them."""

import asyncio
import os
import signal

import pytest

from tests.python.apps import stubborn as tasks
from tests.python.events import details, wait_for
from tests.support.project import is_gone
from tests.support.waiting import eventually
from workqueue.worker.loop import MAX_STUCK

ONE_OF_EACH = {
    "WORKQUEUE_CONCURRENCY": 1,
    "WORKQUEUE_ASYNC_CONCURRENCY": 1,
    "WORKQUEUE_CHILD_PROCESSES": 1,
}


@pytest.fixture
def start_worker(project, use):
    target = use(tasks)
    return lambda **variables: project.worker(
        target, **{"WORKQUEUE_CHILD_PROCESSES": 1} | variables
    )


@pytest.mark.parametrize("full", tasks.holds)
@pytest.mark.slow
def test_a_full_pool_neither_holds_up_the_others_nor_hoards(project, start_worker, full):
    first = start_worker(**ONE_OF_EACH)
    running = tasks.holds[full].enqueue()
    wait_for(project, running, "started")
    waiting = tasks.pids[full].enqueue_many([{}] * 200)

    for other in tasks.pids.keys() - {full}:
        assert tasks.pids[other].enqueue().result(30)
    assert project.count("pending") == len(waiting)

    start_worker(**ONE_OF_EACH)
    own = {first.pid, *(child.pid for child in first.descendants())}
    assert own.isdisjoint(handle.result(30) for handle in waiting)
    assert running.get().state == "active"


def test_by_default_3_threads_and_100_coroutines_run_at_once(project, start_worker):
    start_worker()
    handles = tasks.holds["thread"].enqueue_many([{}] * 5)
    handles += tasks.holds["async"].enqueue_many([{}] * 110)

    project.wait_for_lines(103, "events")
    assert tasks.pids["process"].enqueue().result(30)
    assert (project.count("active"), len(project.lines("events"))) == (103, 103)
    (project.folder / "go").touch()
    assert {handle.result(30) for handle in handles} == {1}


@pytest.mark.slow
def test_a_worker_with_too_many_stuck_threads_starts_afresh(project, start_worker):
    worker = start_worker(WORKQUEUE_CONCURRENCY=20)
    (before,) = project.wq.admin.workers()
    stuck = tasks.holds["thread"].options(timeout=0.2, retries=0).enqueue_many([{}] * MAX_STUCK)

    worker.says("handlers or hooks ignore their time-out; restarting")
    eventually(lambda: {info.id for info in project.wq.admin.workers()} - {before.id}, 30)
    assert tasks.pids["thread"].enqueue().result(30)
    assert project.count("failed") == len(stuck)
    assert worker.is_running


def test_children_die_with_a_killed_worker_even_while_they_hold_the_gil(project, start_worker):
    worker = start_worker(WORKQUEUE_CHILD_PROCESSES=2)
    wait_for(project, tasks.hold_the_childs_gil.enqueue(60), "started")
    assert tasks.pids["process"].enqueue().result(30)
    children = worker.descendants()
    worker.kill()

    assert len(children) >= 2
    eventually(lambda: all(map(is_gone, children)))


def test_handlers_see_that_the_worker_is_stopping(project, start_worker):
    worker = start_worker()
    handles = [checkpoint.enqueue() for checkpoint in tasks.checkpoints]
    for handle in handles:
        wait_for(project, handle, "started")
    children = worker.descendants()

    assert worker.stop() == 0
    assert [handle.result(0) for handle in handles] == ["saved", "saved"]
    eventually(lambda: all(map(is_gone, children)))


@pytest.mark.slow
def test_a_handler_that_holds_the_gil_for_20_seconds_starts_once(project, start_worker):
    start_worker()
    start_worker()
    handle = tasks.hold_the_gil.enqueue(20)

    handle.result(60)
    assert len(details(project, handle, "started")) == 1
    assert len(project.wq.admin.workers()) == 2


def test_in_a_deploy_a_new_type_goes_to_the_worker_that_registers_it(project, start_worker):
    project.worker()
    new = start_worker(**ONE_OF_EACH)
    wait_for(project, tasks.holds["thread"].enqueue(), "started")
    handles = [project.wq.enqueue("pid_thread") for _ in range(20)]

    # Only the old worker is free, and it has to get past those to reach this one.
    project.wq.enqueue("generate_pdf").result(30)
    (project.folder / "go").touch()
    assert {handle.result(30) for handle in handles} == {new.pid}


def test_each_async_job_has_an_asyncio_task_of_its_own(app, queue):
    seen = []

    @app.task
    async def note_task():
        seen.append(asyncio.current_task())

    note_task.enqueue_many([{}] * 300)
    queue.drain()

    assert len(set(seen)) == 300


def test_a_reload_signal_to_a_child_fails_no_task(project, start_worker):
    start_worker()
    handle = tasks.holds["process"].options(retries=0).enqueue()
    wait_for(project, handle, "started")

    os.kill(int(details(project, handle, "started")[0]), signal.SIGUSR1)
    (project.folder / "go").touch()

    assert handle.result(10) == 1
