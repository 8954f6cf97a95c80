"""A Cluster of three nodes."""

from contextlib import suppress

import pytest

from tests.servers.load import Load
from tests.servers.topologies import Cluster
from tests.support.waiting import eventually
from workqueue import RedisUnavailable, WorkQueue


@pytest.mark.slow
def test_moving_the_slot_under_load_loses_no_task_and_repeats_none(new_redis, new_project):
    cluster = Cluster(new_redis)
    source = cluster.first_owner("task_queue")
    target = next(node for node in cluster.nodes if node is not source)
    project = new_project(cluster.url)
    project.add_branch("wait", "import os\nwhile not os.path.exists('go'): time.sleep(0.02)")
    producer = project.producer()
    project.worker()
    project.worker()
    running = project.wait_for_state(project.wq.enqueue("wait"), "active")

    with Load(producer) as load:

        def let_requests_meet_the_half_moved_slot():
            refused = len(load.refusals)
            eventually(lambda: len(load.refusals) > refused + 20)

        load.flows()
        cluster.move_slot("task_queue", source, target, let_requests_meet_the_half_moved_slot)
        load.completes_a_task(project, on=target, within=10)
        load.flows()

    (project.folder / "go").touch()
    project.wait_for_state(running, "completed")
    load.assert_nothing_is_lost(project)
    assert len(project.lines()) == project.count("completed") == len(load.accepted) + 1
    assert source.client.dbsize() == 0
    inboxes = {
        f"{{task_queue}}:inbox:{worker.id}".encode() for worker in project.wq.admin.workers()
    }
    assert len(inboxes) == 2
    eventually(lambda: inboxes <= set(target.client.pubsub_channels()))


@pytest.mark.slow
def test_a_replica_takes_over_from_the_only_node_in_the_url(new_redis, new_project):
    cluster = Cluster(new_redis)
    primary = cluster.first_owner("task_queue")
    replica = cluster.add_replica(primary)
    project = new_project(f"redis+cluster://127.0.0.1:{primary.port}")
    producer = project.producer()
    project.worker()

    with Load(producer) as load:
        load.flows()
        primary.kill()
        eventually(lambda: replica.client.info()["role"] == "master", 60)
        load.completes_a_task(project, on=replica, within=10)

    load.assert_nothing_is_lost(project)


def test_a_client_finds_the_new_primary_before_the_other_nodes_hear_of_it(new_redis):
    cluster = Cluster(new_redis)
    primary = cluster.first_owner("task_queue")
    wq = WorkQueue(cluster.url)
    task = wq.enqueue("generate_pdf")
    replica = cluster.add_replica(primary)
    wq.enqueue("generate_pdf")
    for node in cluster.nodes:
        eventually(lambda node=node: str(replica.port) in str(node.client.cluster("SLOTS")))

    cluster.promote_unheard(replica)
    primary.kill()

    assert task.get().state == "pending"


@pytest.mark.slow
def test_a_replica_that_joined_after_the_client_started_is_found(new_redis, new_project):
    cluster = Cluster(new_redis)
    primary = cluster.first_owner("task_queue")
    wq = new_project(f"redis+cluster://127.0.0.1:{primary.port}").wq
    task = wq.enqueue("generate_pdf")
    cluster.add_replica(primary)

    primary.kill()

    def state():
        with suppress(RedisUnavailable):
            return task.get().state

    assert eventually(state, 60) == "pending"


def test_namespaces_spread_over_the_nodes_from_any_one_plain_url(new_redis):
    cluster = Cluster(new_redis)
    namespaces = ("b", "c", "a")
    assert [cluster.first_owner(namespace) for namespace in namespaces] == cluster.nodes

    for namespace, node in zip(namespaces, cluster.nodes, strict=True):
        wq = WorkQueue(cluster.nodes[0].url, namespace=namespace)
        task = wq.enqueue("generate_pdf", id="same", queue="high")
        assert task.get().state == "pending"
        wq.close()
        keys = node.client.keys()
        assert keys
        assert all(key.startswith(f"{{{namespace}}}:".encode()) for key in keys)
