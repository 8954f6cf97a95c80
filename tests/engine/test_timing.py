import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.engine.jobs import TARGET, move_clock, starts
from tests.support.waiting import eventually


def test_a_delay_or_a_time_is_never_early(project, wq):
    project.worker(TARGET)
    now = time.time()
    delays = [0.001, 0.05, 0.3, 0.31, 1.7]
    handles = [wq.enqueue("job", {"due": now + delay}, delay=delay) for delay in delays]
    moment = datetime.now(UTC) + timedelta(seconds=0.5)
    handles.append(wq.enqueue("job", {"due": moment.timestamp()}, run_at=moment))
    handles.append(wq.enqueue("job", {"due": 0}, run_at="1960-01-01T00:00:00+02:00"))
    for handle in handles:
        handle.result(10)

    assert all(start["at"] >= start["payload"]["due"] for start in starts(project))


@pytest.mark.slow
def test_a_delay_and_a_backoff_longer_than_the_lease_run_once(project, wq):
    for _ in range(2):
        project.worker(TARGET, WORKQUEUE_LEASE=1)
    enqueued_at = time.time()
    wq.enqueue("job", {"fail": 1}, delay=3, backoff=3, retries=1).result(30)

    first, second = (start["at"] for start in starts(project))
    assert first - enqueued_at >= 3
    assert second - first >= 3


def test_backoff_doubles_with_jitter_up_to_ten_minutes(project, wq, server):
    project.worker(TARGET)
    task = wq.enqueue("job", {"fail": 99}, retries=5, backoff=100)

    waits = []
    for left in range(4, -1, -1):
        info = eventually(lambda left=left: (t := task.get()).retries == left and t.run_at and t)
        waits.append((info.run_at - info.attempts[-1].ended_at).total_seconds())
        move_clock(server, waits[-1])

    for wait, least in zip(waits, [100, 200, 400, 480, 480], strict=True):
        assert least <= wait <= least * 1.25 + 0.01
    assert waits[3] != waits[4]
    assert len(project.wait_for_state(task, "failed").attempts) == 5


@pytest.mark.parametrize("skew", [600, -600])
@pytest.mark.slow
def test_hosts_clocks_do_not_matter(project, wq, skew):
    skewed = project.worker(TARGET, CLOCK_SKEW=skew, WORKQUEUE_LEASE=2)
    long = wq.enqueue("long", {"sleep": 4})
    eventually(lambda: starts(project))
    project.worker(TARGET, "--queues", "other", WORKQUEUE_LEASE=2)
    producer = project.producer(TARGET, CLOCK_SKEW=-skew)

    sent_at = time.time()
    delayed = producer.http.post("/enqueue", json={"type": "delayed", "delay": 1}).json()["id"]
    producer.http.put("/api/v1/schedules/beat", json={"every": 1, "task": {"type": "tick"}})

    assert long.result(20)["pid"] == skewed.pid
    project.wait_for_state(delayed, "completed")
    eventually(lambda: any(start["type"] == "tick" for start in starts(project)))
    times = {
        kind: [start["at"] for start in starts(project) if start["type"] == kind]
        for kind in ("long", "delayed", "tick")
    }
    assert len(times["long"]) == 1
    assert times["delayed"][0] >= sent_at + 1
    assert 1 <= len(times["tick"]) <= time.time() - sent_at
    assert times["tick"][0] >= sent_at + 1
