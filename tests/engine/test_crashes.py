import os
import signal
import time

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


def test_a_task_that_runs_for_many_leases_starts_once(project, wq):
    for _ in range(2):
        project.worker(TARGET, WORKQUEUE_LEASE=2)
    wq.enqueue("job", {"sleep": 7}).result(30)

    assert len(starts(project)) == 1


def test_a_frozen_workers_late_result_is_refused(project, wq):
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
    (child,) = eventually(first.descendants)
    project.worker()
    first.kill()

    try:
        task.result(15)
        assert child.is_running()
    finally:
        child.kill()


def test_a_task_that_kills_every_worker_fails_and_spares_its_neighbours(project, wq):
    poison = wq.enqueue("poison", {"kill": True, "sleep": 0.2}, retries=3)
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


def test_a_long_task_does_not_fail_for_the_crashes_of_one_neighbour_after_another(project, wq):
    bystander = wq.enqueue("job", HELD)
    project.worker(TARGET, "--processes", "2", wait=False, WORKQUEUE_LEASE=1)
    for crashes in range(1, 5):
        eventually(lambda crashes=crashes: len(starts(project)) == crashes, 60)
        os.kill(starts(project)[-1]["pid"], signal.SIGKILL)
    alone = eventually(lambda: starts(project)[4:], 60)[0]

    others = wq.enqueue_many([{"type": "other"}] * 20)

    assert alone["pid"] not in {handle.result(30)["pid"] for handle in others}
    release(project)
    assert bystander.result(10)["pid"] == alone["pid"]


def test_a_task_on_its_last_chance_starts_on_a_worker_far_from_redis(project, wq, proxy):
    suspect = wq.enqueue("job", HELD)
    for crashes in range(1, 5):
        worker = project.worker(TARGET, WORKQUEUE_LEASE=1)
        eventually(lambda crashes=crashes: len(starts(project)) == crashes, 60)
        worker.kill()
    wq.admin.pause("default")
    others = wq.enqueue_many([{"type": "other"}] * 10)
    release(project)
    proxy.lag = 0.08
    project.worker(TARGET, REDIS_URL=proxy.url)
    project.wait_for_state(suspect, "pending")
    before = proxy.requests

    wq.admin.resume("default")

    for handle in (suspect, *others):
        handle.result(60)
    assert proxy.requests - before < 30


def test_threads_that_were_quick_and_are_now_busy_do_not_hold_up_async_tasks(project, wq):
    project.write("mixed.py", "from tests.engine.jobs import wq\n@wq.task\nasync def quick(): ...")
    project.worker("mixed:wq")
    wq.enqueue_many([*[{"type": "nothing"}] * 300, *[{"type": "long", "payload": HELD}] * 3])
    eventually(lambda: len(starts(project)) == 3)

    assert wq.enqueue("quick", delay=0.2).result(10) is None
