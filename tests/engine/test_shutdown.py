import json
import signal

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually


@pytest.fixture
def busy(project, wq):
    """Starts a worker that runs three tasks, with a fourth waiting."""

    def start(**variables):
        handles = [wq.enqueue("job", {"until": "go", "n": n}, retries=1) for n in range(4)]
        worker = project.worker(TARGET, **variables)
        eventually(lambda: len(starts(project)) == 3)
        return worker, handles

    return start


def waiting_numbers(server):
    entries = map(json.loads, server.client.lrange("task_queue", 0, -1))
    return [(entry["payload"]["n"], entry["retries"]) for entry in entries]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_lets_running_tasks_finish_and_takes_no_more(project, wq, busy, stop):
    worker, handles = busy()
    worker.signal(stop)
    worker.says("Stopping")
    release(project)

    assert worker.exit_code() == 0
    assert [handle.get().state for handle in handles] == [*["completed"] * 3, "pending"]
    assert wq.admin.workers() == []


def test_tasks_that_outlast_the_grace_go_back_to_the_head_in_order(project, server, busy):
    worker, handles = busy(WORKQUEUE_GRACE=0.2)

    assert worker.stop() == 0
    assert waiting_numbers(server) == [(n, 1) for n in range(4)]
    assert handles[0].get().attempts == []
    assert project.lines() == []


def test_a_second_signal_hands_back_at_once(server, busy):
    worker, _ = busy(WORKQUEUE_GRACE=3600)
    worker.signal(signal.SIGTERM)
    worker.says("Stopping")

    assert worker.stop() == 0
    assert waiting_numbers(server) == [(n, 1) for n in range(4)]


def test_killing_a_worker_that_said_it_was_stopping_counts_no_crash(project, wq, busy):
    worker, handles = busy(WORKQUEUE_GRACE=3600)
    worker.signal(signal.SIGTERM)
    eventually(lambda: wq.admin.workers()[0].stopping)
    worker.kill()
    release(project)
    project.worker(TARGET)

    handles[0].result(20)
    assert [attempt.error for attempt in handles[0].get().attempts] == [None]


def test_a_worker_stops_promptly_when_redis_is_away(project, server):
    worker = project.worker(TARGET)
    server.kill()
    worker.says("Cannot reach Redis")

    assert worker.stop() == 0


def test_a_reload_gives_the_same_grace_and_then_runs_the_task_again(project, busy):
    worker, handles = busy(WORKQUEUE_GRACE=0.2)
    worker.signal(signal.SIGUSR1)
    eventually(lambda: len(starts(project)) == 6)
    release(project)

    handles[0].result(10)
    assert (handles[0].get().retries, len(handles[0].get().attempts)) == (1, 1)


def test_a_signal_that_a_launcher_passes_on_is_not_a_second_one(project, busy):
    worker, handles = busy()
    # Two of one kind that arrive together would be merged by the kernel.
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGINT, signal.SIGCONT):
        worker.signal(number)
    worker.says("Stopping")
    release(project)

    assert worker.exit_code() == 0
    assert handles[0].get().state == "completed"
