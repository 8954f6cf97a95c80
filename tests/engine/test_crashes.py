import os
import signal
import time
from contextlib import suppress

import psutil
import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually

HELD = {"until": "go"}


def test_another_worker_takes_over_within_five_seconds_of_kill_9(project, wq):
    first = project.worker(TARGET)
    task = wq.enqueue("job", HELD, retries=2)
    eventually(lambda: starts(project))
    second = project.worker(TARGET)

    first.kill()
    killed_at = time.time()
    eventually(lambda: len(starts(project)) == 2)
    release(project)

    assert task.result(10)["pid"] == second.pid
    assert starts(project)[1]["at"] - killed_at < 5
    assert task.get().retries == 2
    assert [attempt.error for attempt in task.get().attempts] == ["its worker died", None]


def test_the_restarted_worker_runs_a_bare_task_before_the_rest_of_the_queue(project, wq, server):
    worker = project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    server.client.rpush("task_queue", '{"type": "bare", "payload": {"until": "go"}}')
    eventually(lambda: starts(project))
    worker.kill()
    wq.admin.pause("default")
    wq.enqueue("later")
    release(project)

    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1).says("is dead; 1 of its tasks")
    wq.admin.resume("default")

    project.wait_for_lines(2)
    assert [start["type"] for start in starts(project)] == ["bare", "bare", "later"]


@pytest.mark.slow
def test_a_task_that_runs_for_many_leases_starts_once(project, wq):
    for _ in range(2):
        project.worker(TARGET, WORKQUEUE_LEASE=2)
    wq.enqueue("job", {"sleep": 7}).result(30)

    assert len(starts(project)) == 1


@pytest.mark.slow
def test_a_frozen_workers_late_result_is_refused_once_the_task_has_ended(project, wq):
    frozen = project.worker(TARGET, WORKQUEUE_LEASE=2)
    task = wq.enqueue("job", HELD)
    eventually(lambda: starts(project))
    frozen.signal(signal.SIGSTOP)
    other = project.worker(TARGET)
    eventually(lambda: len(starts(project)) == 2)
    release(project)
    assert task.result(10)["pid"] == other.pid

    frozen.signal(signal.SIGCONT)
    project.wait_for_lines(2)
    other.stop()
    assert wq.enqueue("job").result(10)["pid"] == frozen.pid
    assert task.result(0)["pid"] == other.pid
    assert sum(queue.total_done for queue in wq.admin.queue_stats()) == 2


@pytest.mark.slow
def test_a_frozen_worker_keeps_its_task_until_its_lease_ends(project, wq):
    frozen = project.worker(TARGET)
    task = wq.enqueue("job", HELD)
    eventually(lambda: starts(project))
    project.worker(TARGET)
    frozen.signal(signal.SIGSTOP)

    wq.enqueue("job", {"sleep": 5}, delay=0.6).result(30)
    frozen.signal(signal.SIGCONT)
    release(project)

    assert task.result(10)["pid"] == frozen.pid
    assert len(starts(project, task)) == 1


@pytest.mark.slow
def test_a_forked_child_does_not_keep_a_dead_worker_alive(project, wq):
    project.add_branch(
        "fork",
        """
        import os
        if not os.path.exists("forked"):
            open("forked", "w").close()
            os.fork()
            time.sleep(20)
            os._exit(0)
        """,
    )
    first = project.worker()
    task = wq.enqueue("fork")
    (child,) = eventually(lambda: [p for p in first.descendants() if "worker.py" in p.cmdline()])
    project.worker()
    first.kill()

    try:
        task.result(15)
        assert child.is_running()
    finally:
        child.kill()


@pytest.mark.slow
def test_a_task_that_kills_every_worker_fails_and_spares_its_neighbours(project, wq):
    poison = wq.enqueue("poison", {"kill": True, "sleep": 0.2})
    neighbours = [wq.enqueue("job", {"sleep": 0.5}) for _ in range(5)]
    project.worker(TARGET, "--processes", "2", wait=False, WORKQUEUE_LEASE=2)

    task = project.wait_for_state(poison, "failed", timeout=100)

    assert task.error == "its worker died while running it, 5 times"
    assert len(starts(project, poison)) == 5
    assert [handle.result(30)["payload"] for handle in neighbours] == [{"sleep": 0.5}] * 5
    assert sum(line.startswith("FAILURE: Task type: poison") for line in project.lines()) == 1


def test_short_tasks_do_not_wait_behind_long_ones_that_were_claimed_with_them(project, wq):
    quick = [{"type": "nothing"}] * 3000
    handles = wq.enqueue_many([*quick, *[{"type": "long", "payload": HELD}] * 3, *quick[:200]])
    project.worker(TARGET)
    eventually(lambda: len(starts(project)) == 3)
    eventually(lambda: project.count("active") == 3)

    project.worker(TARGET)

    handles[-1].result(20)
    eventually(lambda: project.count("completed") == 3200)
    assert len(project.lines()) == 3200


def crash_under(project, task, times):
    """Kills whichever worker starts the task, until that many have died under it."""
    for crashes in range(1, times + 1):
        eventually(lambda crashes=crashes: len(starts(project, task)) == crashes, 60)
        os.kill(starts(project, task)[-1]["pid"], signal.SIGKILL)


def start_fleet(project, target=TARGET, processes=2):
    return project.worker(target, "--processes", processes, WORKQUEUE_LEASE=1)


@pytest.mark.slow
def test_crashes_after_the_fourth_use_retries_with_backoff(project, wq):
    task = wq.enqueue("job", HELD, retries=10, backoff=1)
    start_fleet(project)

    crash_under(project, task, 5)
    assert project.wait_for_state(task, "retry").retries == 9
    eventually(lambda: len(starts(project)) == 6)
    release(project)

    task.result(10)
    assert [attempt.number for attempt in task.get().attempts][-1] == 6


@pytest.mark.slow
def test_a_task_with_no_retries_does_not_fail_for_a_crash_that_it_shared(project, wq):
    bystander = wq.enqueue("job", HELD)
    start_fleet(project, processes=1)
    crash_under(project, bystander, 4)
    eventually(lambda: len(starts(project)) == 5, 60)

    neighbour = wq.enqueue("job", HELD)
    crash_under(project, neighbour, 1)
    release(project)

    assert bystander.result(30)["payload"] == neighbour.result(30)["payload"] == HELD


@pytest.mark.slow
def test_a_suspect_and_a_long_task_do_not_stop_a_worker_from_taking_others(project, wq):
    suspect = wq.enqueue("job", {"until": "later"}, queue="low")
    doomed = start_fleet(project)
    crash_under(project, suspect, 3)
    eventually(lambda: len(starts(project)) == 4, 60)
    wq.admin.pause("low")
    for process in (*doomed.descendants(), doomed):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    long = wq.enqueue("job", HELD)
    project.worker(TARGET)
    project.wait_for_state(long, "active")
    assert len(project.wait_for_state(suspect, "pending").attempts) == 4

    wq.admin.resume("low")

    eventually(lambda: len(starts(project, suspect)) == 5)
    assert wq.enqueue("nothing").result(10) is None


NAPPING = """
    import asyncio
    from pathlib import Path
    from tests.engine.jobs import wq

    @wq.task
    async def nap():
        while not Path("go").exists():
            await asyncio.sleep(0.05)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("other_type", "at_once"), [("job", {1, 100}), ("nap", {25, 26})])
def test_the_bystanders_of_two_crashes_run_together(project, wq, other_type, at_once):
    project.write("napping.py", NAPPING)
    tasks = wq.enqueue_many([{"type": "nap"}] * 100)
    tasks.append(wq.enqueue(other_type, HELD if other_type == "job" else {}))
    settings = {"WORKQUEUE_LEASE": 1, "WORKQUEUE_ASYNC_CONCURRENCY": 200}
    for _ in range(2):
        worker = project.worker("napping:wq", **settings)
        eventually(lambda: [len(each.running) for each in wq.admin.workers()] == [len(tasks)])
        worker.kill()
        eventually(lambda: not wq.admin.workers())

    project.worker("napping:wq", **settings).says("is dead")

    eventually(lambda: project.count("active") in at_once)
    waiting = wq.admin.tasks(state="pending").tasks[0]
    assert waiting.waiting_for.startswith("its turn: 2 workers have died under it")
    if other_type == "job":  # the other cohort does not wait for ever for a long one
        eventually(lambda: project.count("active") == 101, 30)
    release(project)
    assert all(task.result(20) is None for task in tasks[:100])


def test_threads_that_were_quick_and_are_now_busy_do_not_hold_up_async_tasks(project, wq):
    project.write("mixed.py", "from tests.engine.jobs import wq\n@wq.task\nasync def quick(): ...")
    project.worker("mixed:wq")
    wq.enqueue_many([*[{"type": "nothing"}] * 300, *[{"type": "long", "payload": HELD}] * 3])
    eventually(lambda: len(starts(project)) == 3)

    assert wq.enqueue("quick", delay=0.2).result(10) is None
