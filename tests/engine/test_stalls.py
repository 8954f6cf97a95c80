"""A frozen worker, a blocked event loop, a hung hook or a frozen Redis fails no other task."""

import signal
import time

import pytest

from tests.engine.jobs import release, starts
from tests.engine.stalling import TARGET
from tests.support.waiting import eventually
from workqueue import TaskFailed

pytestmark = pytest.mark.slow

HELD = {"until": "go"}


def running(project, *tasks):
    eventually(lambda: all(starts(project, task) for task in tasks), explain=project.outputs)


@pytest.mark.parametrize(("seconds", "times"), [(7, 1), (1.5, 6)])
def test_a_handler_that_keeps_the_gil_past_the_lease_runs_once(project, wq, seconds, times):
    for _ in range(2):
        project.worker(TARGET, WORKQUEUE_LEASE=4)

    task = wq.enqueue("keep_gil", {"seconds": seconds, "times": times})

    assert task.result(30) == starts(project)[0]["pid"]
    assert len(starts(project)) == len(task.get().attempts) == 1


def test_a_call_that_outlasts_even_the_watchdog_completes_and_is_charged_no_crash(project, wq):
    for _ in range(2):
        project.worker(TARGET, WORKQUEUE_LEASE=1)

    task = wq.enqueue("keep_gil", {"seconds": 8})

    assert task.result(30) == starts(project)[0]["pid"]
    assert len(starts(project)) == 2
    assert [attempt.error for attempt in task.get().attempts] == [None]


@pytest.fixture
def taken_back(project, wq):
    """Freezes a task's worker until another has recovered the task. Returns all three."""

    def freeze(payload, before_recovery=lambda: None, **variables):
        frozen = project.worker(TARGET, WORKQUEUE_LEASE=1, **variables)
        wq.admin.limits.put("job", {"max_running": 1})
        task = wq.enqueue("job", payload)
        running(project, task)
        frozen.signal(signal.SIGSTOP)
        before_recovery()
        return task, frozen, project.worker(TARGET, WORKQUEUE_LEASE=30).says("is dead")

    return freeze


def test_a_late_success_stops_the_newer_run_which_keeps_its_slot_until_then(
    project, wq, taken_back
):
    task, frozen, other = taken_back({"sleep": 4})
    eventually(lambda: len(starts(project)) == 2)
    following = wq.enqueue("job")

    frozen.signal(signal.SIGCONT)

    assert task.result(10)["pid"] == frozen.pid
    following.result(20)
    (newer,) = [end for end in starts(project, task, "ends.txt") if end["pid"] == other.pid]
    assert newer["canceled"]
    assert newer["at"] <= starts(project, following)[0]["at"]
    assert task.result(0)["pid"] == frozen.pid
    assert sum(queue.total_done for queue in wq.admin.queue_stats()) == 2


def test_a_worker_that_wakes_gets_back_a_task_that_nobody_has_started(project, wq, taken_back):
    task, frozen, _ = taken_back(HELD, lambda: wq.admin.pause("default"))

    frozen.signal(signal.SIGCONT)
    assert [attempt.error for attempt in project.wait_for_state(task, "active").attempts] == [None]
    wq.admin.resume("default")
    release(project)

    assert task.result(10)["pid"] == frozen.pid
    assert wq.enqueue("job").result(10)
    assert len(starts(project, task)) == 1


def test_a_late_success_does_not_undo_a_cancel_and_a_retry_by_hand(project, wq, taken_back):
    task, frozen, _ = taken_back(HELD, lambda: wq.admin.pause("default"))
    task.cancel()
    wq.admin.retry(task.id)
    release(project)

    frozen.signal(signal.SIGCONT)
    project.wait_for_lines(1)
    assert frozen.stop() == 0

    assert task.get().state == "pending"


def test_a_late_failure_is_refused_and_told_to_no_hook(project, wq, taken_back):
    task, frozen, other = taken_back({**HELD, "fail": 1}, HANGING_HOOK="never")
    eventually(lambda: len(starts(project)) == 2)
    release(project)
    assert task.result(10)["pid"] == other.pid

    frozen.signal(signal.SIGCONT)
    project.wait_for_lines(2)

    assert frozen.stop() == 0
    assert (task.get().state, project.lines("told.txt")) == ("completed", [])


def test_a_thread_that_outlives_its_time_out_keeps_its_slot(project, wq):
    project.worker(TARGET)
    wq.admin.limits.put("job", {"max_running": 1})
    slow, following = wq.enqueue("job", {"sleep": 1.5}, timeout=0.2), wq.enqueue("job")

    following.result(10)

    assert slow.get().error == "timed out after 0.2 s"
    assert starts(project, slow, "ends.txt")[0]["at"] <= starts(project, following)[0]["at"]


@pytest.mark.parametrize("cause", ["the GIL", "SIGSTOP"])
def test_time_in_which_the_process_was_frozen_does_not_count(project, wq, cause):
    worker = project.worker(TARGET)
    tasks = [wq.enqueue(name, {"seconds": 1}, timeout=3) for name in ("doze", "nap")]
    running(project, *tasks)

    if cause == "the GIL":
        wq.enqueue("keep_gil", {"seconds": 4})
    else:
        worker.signal(signal.SIGSTOP)
        time.sleep(4)
        worker.signal(signal.SIGCONT)

    assert [task.result(20) for task in tasks] == [worker.pid] * 2


def test_the_handler_that_keeps_the_gil_still_times_out(project, wq):
    project.worker(TARGET)

    with pytest.raises(TaskFailed, match="timed out after 1 s"):
        wq.enqueue("compute_for_ever").result(30)


@pytest.mark.parametrize("kind", ["nap", "wrapped_nap"])
def test_a_coroutine_that_blocks_past_its_time_out_is_named_and_got_rid_of(project, wq, kind):
    worker = project.worker(TARGET, ASYNC_HOOK=1)
    neighbour = wq.enqueue(kind, {"seconds": 1}, timeout=2)
    running(project, neighbour)
    blocker = wq.enqueue("block_loop", timeout=2)
    assert project.wait_for_state(blocker, "failed").error == "timed out after 2 s"

    assert wq.enqueue("nap").result(30) == neighbour.result(10) == worker.pid
    assert f"Task {blocker.id} (block_loop) blocks the event loop" in worker.output
    assert "time.sleep(0.05)" in worker.output
    assert [attempt.error for attempt in neighbour.get().attempts] == [None]
    assert len(starts(project, blocker, "told.txt")) == 1


@pytest.mark.parametrize("flags", [(), ("--processes", 1)])
def test_a_blocked_worker_says_so_and_takes_only_what_it_can_start(project, wq, flags):
    worker = project.worker(TARGET, *flags, WORKQUEUE_LEASE=3)
    neighbour = wq.enqueue("nap", {"seconds": 1}, timeout=2)
    running(project, neighbour)
    blocker = wq.enqueue("block_loop")
    worker.says("blocks the event loop")

    waiting = wq.enqueue("nap")
    assert wq.enqueue("nothing").result(10) is None
    eventually(lambda: worker.http.get("/health").status_code == 503)
    assert "event loop has been blocked" in worker.http.get("/live").json()["error"]
    assert [task.get().state for task in (waiting, neighbour)] == ["pending"] * 2

    release(project, "unblock")
    assert (blocker.result(10), waiting.result(10)) == (None, neighbour.result(10))
    eventually(lambda: worker.http.get("/health").is_success)


def test_a_failure_hook_that_hangs_holds_up_no_failure_and_no_other_hook(project, wq):
    worker = project.worker(TARGET, HANGING_HOOK="hang")
    wq.admin.limits.put("job", {"max_running": 1})
    wq.enqueue("job", {"fail": 1, "hang": True})
    wq.enqueue_many([{"type": "job", "payload": {"fail": 1}}] * 5)

    eventually(lambda: project.count("failed") == 6)
    assert len(project.lines("told.txt")) == 6
    assert "The hook page_someone has run for 5 s" in worker.output
    assert "time.sleep(3000)" in worker.output
    assert worker.stop() == 0


def test_a_long_backlog_of_sound_hooks_still_comes_before_the_reports(project, wq):
    project.worker(TARGET, ASYNC_HOOK=1)
    wq.enqueue_many([{"type": "job", "payload": {"fail": 1}}] * 70)

    eventually(lambda: project.count("failed") == 70)
    assert len(project.lines("told.txt")) == 70


def test_failures_are_recorded_even_if_the_hook_hangs_for_each(project, wq):
    project.worker(TARGET, HANGING_HOOK="hang")
    wq.enqueue_many([{"type": "job", "payload": {"fail": 1, "hang": True}}] * 20)

    eventually(lambda: project.count("failed") == 20, 30)
    assert len(project.lines("told.txt")) < 20


def test_a_redis_that_is_frozen_past_the_lease_restarts_no_task(project, wq, server):
    workers = [project.worker(TARGET, WORKQUEUE_LEASE=2) for _ in range(3)]
    tasks = wq.enqueue_many([{"type": "job", "payload": HELD}] * 9)
    running(project, *tasks)

    for seconds in (2.5, 4):  # shorter and longer than a worker waits for a reply
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        server.process.send_signal(signal.SIGCONT)
        thawed = wq.admin.now()
        eventually(
            lambda at=thawed: (
                sum((w.seen_at - at).total_seconds() > 1 for w in wq.admin.workers()) == 3
            )
        )
    release(project)

    assert all(task.result(20) and len(task.get().attempts) == 1 for task in tasks)
    assert len(starts(project)) == 9
    assert not any("is dead" in worker.output for worker in workers)


def test_waiting_for_redis_to_give_the_parents_results_does_not_count(project, wq, proxy):
    parents = wq.enqueue_many([{"type": "nothing"}] * 30)
    project.worker(TARGET, REDIS_URL=proxy.url)
    parents[-1].result(10)
    proxy.lag = 0.4

    task = wq.enqueue("job", depends_on=parents, timeout=0.3)

    assert task.result(30)["parents"] == [None] * 30


@pytest.mark.parametrize("seconds", [0.1, 0.3])
def test_short_blocks_add_up_and_are_charged_to_their_cause(project, wq, seconds):
    project.worker(TARGET)
    cause = wq.enqueue("block_again_and_again", {"seconds": seconds}, timeout=3)
    project.wait_for_state(cause, "active")

    assert wq.enqueue("nap", {"seconds": 0.3}, timeout=1.5).result(30)
    assert project.wait_for_state(cause, "failed").error == "timed out after 3 s"


def test_a_worker_that_never_gets_the_gil_back_is_killed_and_replaced(project, wq):
    supervisor = project.worker(TARGET, "--processes", 1, WORKQUEUE_LEASE=1, IMPATIENT_WATCHDOG=1)
    task = wq.enqueue("keep_gil", {"seconds": 3000})
    running(project, task)
    task.cancel()

    assert wq.enqueue("nap").result(30) != starts(project)[0]["pid"]
    assert "killing it" in supervisor.output


def test_a_frozen_member_does_not_keep_its_supervisor_from_stopping(project, wq):
    supervisor = project.worker(TARGET, "--processes", 1, WORKQUEUE_GRACE=1)
    running(project, wq.enqueue("keep_gil", {"seconds": 3000}))

    assert supervisor.stop() == 0


def test_a_thread_that_a_handler_left_does_not_keep_the_worker_from_exiting(project, wq):
    worker = project.worker(TARGET)
    project.wait_for_state(wq.enqueue("leave_a_thread", timeout=0.2), "failed")

    assert worker.stop() == 0


def test_a_full_executor_does_not_keep_a_task_from_its_parents_results(project, wq):
    project.worker(TARGET)
    parents = wq.enqueue_many([{"type": "nothing"}] * 30)
    running(project, *wq.enqueue_many([{"type": "leave_a_thread"}] * 40))

    assert wq.enqueue("nap", depends_on=parents, timeout=2).result(20)
