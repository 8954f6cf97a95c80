from collections import Counter

import pytest

from tests.engine.jobs import TARGET, starts
from tests.support.waiting import eventually
from workqueue import RedisUnavailable

WEIGHTS = {"critical": 10, "high": 5, "default": 3, "low": 1}


def fill(wq, queues, count):
    wq.enqueue_many(
        {"type": queue, "queue": queue, "payload": {"n": n}}
        for queue in queues
        for n in range(count)
    )


@pytest.mark.slow
def test_effort_is_shared_by_weight_and_each_queue_is_first_in_first_out(project, wq):
    fill(wq, WEIGHTS, 1500)
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    eventually(lambda: project.count("completed") == 6000, 60)

    started = starts(project)
    shares = Counter(start["type"] for start in started[:1900])
    assert shares == pytest.approx({name: 100 * weight for name, weight in WEIGHTS.items()}, abs=40)
    for queue in WEIGHTS:
        assert [s["payload"]["n"] for s in started if s["type"] == queue] == list(range(1500))


def test_slow_tasks_are_shared_by_weight_too(project, wq):
    wq.enqueue_many(
        {"type": queue, "queue": queue, "payload": {"sleep": 0.01}} for queue in [*WEIGHTS] * 60
    )
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    project.wait_for_lines(95)

    shares = Counter(start["type"] for start in starts(project)[:95])
    assert shares == pytest.approx({name: 5 * weight for name, weight in WEIGHTS.items()}, abs=1)


def test_a_worker_serves_only_its_own_queues_and_in_strict_order_if_told(project, wq):
    fill(wq, ["b", "default", "a"], 300)
    project.worker(
        TARGET, WORKQUEUE_QUEUES="a,b", WORKQUEUE_STRICT_QUEUES="true", WORKQUEUE_CONCURRENCY=1
    )

    eventually(lambda: project.count("completed") == 600)
    assert [start["type"] for start in starts(project)] == ["a"] * 300 + ["b"] * 300
    assert project.count("pending") == 300


def test_a_paused_queue_waits_while_the_others_run(project, wq):
    project.worker(TARGET)
    wq.admin.pause("high")
    held = wq.enqueue("job", queue="high")
    wq.enqueue("job", queue="low").result(10)
    assert held.get().state == "pending"

    wq.admin.resume("high")
    assert held.result(10)


@pytest.mark.slow
def test_idle_workers_take_turns_and_a_new_task_wakes_one_of_them(project, wq, server):
    workers = [project.worker(TARGET) for _ in range(4)]

    def all_wait():
        blocked = [each["cmd"] for each in server.client.client_list() if "b" in each["flags"]]
        return blocked.count("blpop") == len(workers)

    ran_on = Counter()
    for _ in range(80):
        eventually(all_wait)
        ran_on[wq.enqueue("job").result(10)["pid"]] += 1

    assert min(ran_on[worker.pid] for worker in workers) >= 10


@pytest.mark.parametrize("options", [{}, {"unique": "takes the full enqueue script"}])
def test_a_batch_that_meets_a_key_of_another_type_stores_nothing(wq, server, options):
    queues = [f"queue-{n}" for n in range(20)]  # the full script writes them in no set order
    server.client.set("{task_queue}:queue:taken", "by another program")
    sound = [{"type": "job", "queue": queue} for queue in ("default", *queues)]

    with pytest.raises(RedisUnavailable, match="WRONGTYPE"):
        wq.enqueue_many([*sound, {"type": "job", "queue": "taken", **options}])

    assert server.client.llen("task_queue") == 0
    assert server.client.keys("{task_queue}:queue:queue-*") == []


def test_a_worker_far_from_redis_claims_further_ahead(new_project, proxy, wq, server):
    new_project(proxy.url).worker(TARGET)
    proxy.lag = 0.03
    wq.enqueue_many([{"type": "job", "payload": {"sleep": 0.02}}] * 500)
    [held] = eventually(lambda: server.client.keys("{task_queue}:held:*"))

    # Nearby, its three threads would hold these three and as many that have just ended.
    eventually(lambda: server.client.scard(held) > 10)
