"""A Redis that is full, that may evict keys, or that has lost a record."""

import pytest

from tests.support.servers import free_port
from tests.support.waiting import eventually
from workqueue import WorkQueue, WorkQueueError
from workqueue.errors import RedisFull

MAXMEMORY = 6 * 1024 * 1024
BATCH = [{"type": "generate_pdf", "payload": {"text": "x" * 500}}] * 100


def fill(wq):
    """Returns how many tasks went in before Redis refused."""
    for batches in range(1000):
        try:
            wq.enqueue_many(BATCH)
        except RedisFull:
            return batches * len(BATCH)
    raise AssertionError("Redis never filled up")


@pytest.mark.slow
def test_a_full_redis_refuses_enqueues_while_workers_keep_their_leases_and_drain(
    project, wq, server
):
    project.add_branch("wait", "import os\nwhile not os.path.exists('go'): time.sleep(0.02)")
    project.env["WORKQUEUE_LEASE"] = 4
    producer = project.producer()
    wq.admin.pause("low")
    wq.enqueue_many([{"type": "generate_pdf", "queue": "low"}] * 200)
    wq.enqueue("nope", queue="low", retries=1, backoff=0.01)
    server.client.rpush("{task_queue}:queue:low", '{"type": "generate_pdf"}')
    long_task = wq.enqueue("wait")
    project.worker()
    project.wait_for_state(long_task, "active")

    server.client.config_set("maxmemory", 1)
    server.client.script_flush()
    server.client.function_flush()
    project.worker()
    reply = producer.http.post("/enqueue", json={"type": "generate_pdf"})
    assert (reply.status_code, reply.json()["code"]) == (500, "redis_full")
    assert reply.json()["error"] == "Redis has reached its maxmemory; nothing was queued"
    assert producer.http.get("/ready").is_success

    def oldest_sign_of_life():
        return min(worker.seen_at for worker in wq.admin.workers())

    full_since = oldest_sign_of_life()
    wq.admin.resume("low")
    project.wait_for_lines(203)
    eventually(lambda: (oldest_sign_of_life() - full_since).total_seconds() > 5)
    assert len(wq.admin.workers()) == 2
    (project.folder / "go").touch()
    assert len(project.wait_for_lines(204)) == 204
    eventually(lambda: project.count("active") == project.count("pending") == 0)
    assert "is dead" not in project.outputs()


@pytest.mark.slow
def test_many_times_maxmemory_passes_through(project, wq, server):
    server.client.config_set("maxmemory", MAXMEMORY)
    accepted = fill(wq)
    assert project.count("pending") == accepted > 0
    project.worker(WORKQUEUE_LOG_FILE="off")

    def has_passed_enough():
        nonlocal accepted
        try:
            accepted += len(wq.enqueue_many(BATCH * 5))
        except RedisFull:
            return False
        return accepted * 500 > 4 * MAXMEMORY

    eventually(has_passed_enough, 90, explain=project.outputs)
    eventually(lambda: sum(queue.total_done for queue in wq.admin.queue_stats()) == accepted)
    assert server.client.info()["used_memory"] < MAXMEMORY


@pytest.mark.parametrize("role", ["worker", "producer"])
def test_a_process_refuses_an_allkeys_policy_unless_told(project, server, role):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    task = WorkQueue(server.url, allow_eviction=True).enqueue("generate_pdf")

    refused = project.run(role, PORT_WORKER="off", PORT_PRODUCER=free_port())
    assert refused.returncode != 0
    assert "allkeys-lru" in refused.stderr
    assert "WORKQUEUE_ALLOW_EVICTION" in refused.stderr
    assert task.get().state == "pending"

    project.worker(WORKQUEUE_ALLOW_EVICTION="true")
    project.wait_for_state(task, "completed")


def test_no_enqueue_is_accepted_by_a_redis_that_may_evict_it(project, wq, server):
    http = project.producer().http
    server.client.config_set("maxmemory-policy", "allkeys-lfu")

    with pytest.raises(WorkQueueError, match=r"allkeys-lfu.*WORKQUEUE_ALLOW_EVICTION"):
        wq.enqueue_many([{"type": "job"}, {"type": "job", "delay": 5}])
    reply = http.post("/api/v1/tasks", json={"type": "job"})
    assert (reply.status_code, reply.json()["code"]) == (503, "bad_setup")
    assert wq.admin.tasks().tasks == []


def test_the_policy_is_checked_when_redis_comes_up_after_the_worker(new_redis, new_project):
    server = new_redis("--maxmemory-policy", "allkeys-random")
    worker = new_project(server.url).worker(wait=False).says("Waiting for it")
    server.start()

    assert worker.exit_code() != 0
    assert "allkeys-random" in worker.output


@pytest.mark.parametrize(
    "hashes", [["places"], ["records"], ["bodies"], ["places", "records", "bodies"]], ids="+".join
)
def test_a_vanished_record_stops_no_other_task(project, wq, server, hashes):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    project.add_branch("wait", "import os\nwhile not os.path.exists('go'): time.sleep(0.02)")

    def one_of_each_kind():
        running = wq.enqueue("wait")
        return [
            running,
            wq.enqueue("generate_pdf", queue="low"),
            wq.enqueue("generate_pdf", queue="low", delay=0.5),
            wq.enqueue("generate_pdf", depends_on=[running]),
            wq.enqueue("nope", queue="low", retries=1, backoff=0.01),
        ]

    wq.admin.pause("low")
    worker = project.worker()
    victims, (*others, failing) = one_of_each_kind(), one_of_each_kind()
    eventually(lambda: project.count("active") == 2)
    for name in hashes:
        server.client.hdel(f"{{task_queue}}:{name}", *(task.id for task in victims))
    wq.admin.resume("low")
    (project.folder / "go").touch()

    for task in (*others, wq.enqueue("generate_pdf")):
        project.wait_for_state(task, "completed")
    project.wait_for_state(failing, "failed")
    listed = {task.id for task in wq.admin.tasks(state="completed").tasks}
    assert listed >= {task.id for task in others}
    assert worker.stop() == 0
    assert "refused the request" not in worker.output


def test_work_goes_on_after_whole_keys_are_evicted(project, wq, server):
    worker = project.worker()
    for name in ("places", "records", "bodies", "meta", "queues", "workers", "profiles"):
        wq.enqueue_many(BATCH)
        server.client.delete(f"{{task_queue}}:{name}")
        project.wait_for_state(wq.enqueue("generate_pdf"), "completed")

    assert wq.admin.queue_stats()
    assert worker.stop() == 0
    assert "refused the request" not in worker.output
