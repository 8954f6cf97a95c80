"""--max-tasks and --max-memory."""

from collections import Counter

import pytest

APP = """
    import os, secrets, time
    import psutil
    from workqueue import WorkQueue

    wq = WorkQueue(child_processes=1, grace=0.1)
    LIFE, leaked = secrets.token_hex(), []

    @wq.on_stop
    def note_stop():
        with open("stops.txt", "a") as file:
            print(LIFE, file=file)

    def work(megabytes: int = 0, seconds: float = 0):
        leaked.append(b"x" * megabytes * 10**6)
        time.sleep(seconds)
        return LIFE, psutil.Process().memory_info().rss

    on_thread = wq.task(name="thread", retries=0)(work)
    wq.task(name="process", retries=0, process=True)(work)

    @wq.task
    def wait_for_others():
        return [on_thread.enqueue().result()[0] for _ in range(3)]
"""


@pytest.fixture(autouse=True)
def _app(project):
    project.write("myapp.py", APP)


@pytest.mark.parametrize("pool", ["thread", "process"])
@pytest.mark.slow
def test_no_process_runs_more_than_max_tasks(project, wq, pool):
    handles = wq.enqueue_many([{"type": pool}] * 10)
    done = project.run("worker", "myapp:wq", "--burst", "--max-tasks", 4)

    lives = Counter(handle.result(0)[0] for handle in handles)
    assert (done.returncode, sorted(lives.values())) == (0, [2, 4, 4])
    assert lives.keys() <= set(project.lines("stops.txt"))
    assert done.stderr.count(" started (") == (3 if pool == "thread" else 1)
    assert len(project.lines()) == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pool", "flags"), [("thread", []), ("thread", ["--processes", 1]), ("process", [])]
)
def test_a_leak_stays_near_max_memory(project, wq, pool, flags):
    leak = {"type": pool, "payload": {"megabytes": 10, "seconds": 0.02}}
    handles = wq.enqueue_many([leak] * 30)
    worker = project.worker("myapp:wq", "--max-memory", "180MB", "--concurrency", 1, *flags)

    results = [handle.result(60) for handle in handles]
    assert 2 <= len({life for life, _ in results}) <= 6
    assert max(used for _, used in results) < 205 * 10**6
    assert "over its limit" in worker.output
    assert worker.stop() == 0


def test_a_restart_waits_for_long_tasks_and_for_what_they_wait_for(project, wq):
    handles = [wq.enqueue("thread", {"seconds": 0.6}), wq.enqueue("wait_for_others")]
    assert project.run("worker", "myapp:wq", "--burst", "--max-tasks", 2).returncode == 0
    assert handles[1].result(0) == [handles[0].result(0)[0]] * 3


def test_a_size_needs_its_unit(project):
    done = project.run("worker", "myapp:wq", "--max-memory", 500)
    assert (done.returncode, "such as 500MB" in done.stderr) == (1, True)
