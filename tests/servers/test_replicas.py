"""Waiting for a replica, and a primary that becomes one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.load import Load
from tests.servers.topologies import QUICK_SYNC, follow
from tests.support.proxy import Proxy
from tests.support.waiting import eventually
from workqueue.errors import NotReplicated, RedisUnavailable

TASKS = [{"type": "generate_pdf"}] * 50


@pytest.fixture
def server(new_redis):
    return new_redis(*QUICK_SYNC).start()


@pytest.fixture
def replica(new_redis, server, proxy):
    """It replicates by way of the proxy."""
    replica = new_redis(*QUICK_SYNC).start()
    follow(replica, server, proxy.port)
    return replica


def waits(server):
    return server.client.info("commandstats").get("cmdstat_wait", {"calls": 0})["calls"]


def test_a_batch_waits_once_and_is_then_on_the_replica(wq, server, replica):
    before = waits(server)
    wq.enqueue_many(TASKS)

    assert replica.client.llen("task_queue") == len(TASKS)
    assert waits(server) == before + 2  # the first asks whether WAIT is allowed


def test_nothing_waits_where_there_is_no_replica(wq, server):
    wq.enqueue("generate_pdf")

    assert waits(server) == 0


def test_a_task_that_no_replica_has_is_not_accepted(project, wq, proxy, replica):
    producer = project.producer(WORKQUEUE_REPLICA_WAIT=0.2)
    proxy.go_silent()

    reply = producer.http.post("/enqueue", json={"type": "generate_pdf"})

    assert (reply.status_code, reply.json()["code"]) == (500, "not_replicated")
    (task_id,) = reply.json()["ids"]
    assert f"task {task_id} may exist" in reply.json()["error"]
    assert wq.admin.get(task_id).state == "pending"
    assert replica.client.llen("task_queue") == 0


def test_sending_the_same_id_again_still_waits(wq, proxy, replica):
    wq.configure(replica_wait=0.2)
    proxy.go_silent()
    for _ in range(2):
        with pytest.raises(NotReplicated) as refusal:
            wq.enqueue("generate_pdf", id="once")
        assert refusal.value.ids == ["once"]


def test_the_wait_can_be_turned_off(wq, proxy, replica):
    wq.configure(replica_wait=0)
    proxy.go_silent()

    assert wq.enqueue("generate_pdf").get().state == "pending"
    assert replica.client.llen("task_queue") == 0


def test_a_wait_that_redis_cuts_short_names_the_task(wq, server, proxy, replica):
    wq.configure(replica_wait=30)
    proxy.go_silent()
    with ThreadPoolExecutor() as threads:
        enqueue = threads.submit(wq.enqueue, "generate_pdf", id="unsure")
        eventually(lambda: server.client.info()["blocked_clients"])
        server.client.replicaof("127.0.0.1", replica.port)

        with pytest.raises(RedisUnavailable, match="task unsure may exist"):
            enqueue.result()


@pytest.mark.slow
def test_both_processes_leave_a_primary_that_answers_readonly(new_project, server, replica):
    # Like a host's DNS name: open connections stay where they are, and new ones go elsewhere.
    name = Proxy(server.port)
    project = new_project(name.url)
    producer, worker = project.producer(), project.worker()
    (inbox,) = eventually(server.client.pubsub_channels)

    with Load(producer) as load:
        load.flows()
        name.target_port = replica.port
        server.client.execute_command("FAILOVER")
        eventually(lambda: replica.client.info()["role"] == "master")
        load.completes_a_task(project, on=replica, within=10)
        load.flows()

    load.assert_nothing_is_lost(project)
    eventually(lambda: inbox in replica.client.pubsub_channels())
    assert worker.is_running
    name.close()


def test_a_url_that_leads_to_a_replica_is_not_ready(new_project, replica):
    with pytest.raises(RedisUnavailable, match="read-only replica"):
        new_project(replica.url).wq.admin.ping()
