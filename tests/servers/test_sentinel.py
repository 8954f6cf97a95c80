"""A primary, a replica and three Sentinels."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.load import Load
from tests.servers.topologies import SERVICE, Sentinels, addresses, start_sentinel
from tests.support.servers import free_port
from tests.support.waiting import eventually
from workqueue import WorkQueue
from workqueue.errors import LoginRefused, NotReplicated, RedisUnavailable


def kill_the_primary(group):
    group.primary.kill()


def freeze_the_primary(group):
    group.primary.process.send_signal(signal.SIGSTOP)


def order_a_failover(group):
    """The old primary lives on, and takes writes until Sentinel gets round to telling it."""
    group.sentinels[-1].client.sentinel_failover(SERVICE)


@pytest.mark.parametrize("fault", [kill_the_primary, freeze_the_primary, order_a_failover])
@pytest.mark.slow
def test_a_failover_under_load_loses_no_accepted_task(new_redis, new_project, fault):
    group = Sentinels(new_redis)
    project = new_project(group.url)
    producer, worker = project.producer(), project.worker()
    held = project.wq.enqueue("generate_pdf", delay=3600)

    with ThreadPoolExecutor() as threads, Load(producer) as load:
        waiter = threads.submit(held.result, 90)
        load.flows()
        fault(group)
        group.wait_for_election()
        load.completes_a_task(project, on=group.replica, within=10)
        load.flows()
        with_new_client = WorkQueue(group.url)
        with_new_client.admin.retry(held.id)
        with_new_client.close()
        assert waiter.result() is None

    load.assert_nothing_is_lost(project)
    assert producer.is_running
    assert worker.is_running


def test_a_primary_whose_replica_was_promoted_is_not_written_to(new_redis, new_project):
    group = Sentinels(new_redis)
    wq = new_project(group.url).wq
    group.replica.client.replicaof("NO", "ONE")
    eventually(lambda: group.primary.client.info()["connected_slaves"] == 0)

    with pytest.raises(RedisUnavailable, match="Sentinel is replacing the primary"):
        wq.enqueue("generate_pdf")
    assert group.primary.client.llen("task_queue") == 0

    group.replica.kill()
    wq.enqueue("generate_pdf")
    assert group.primary.client.llen("task_queue") == 1


def freeze_the_replica(group):
    group.replica.process.send_signal(signal.SIGSTOP)


def kill_the_sentinels(group):
    for sentinel in group.sentinels:
        sentinel.kill()


def leave_one_sentinel_and_no_replica(group):
    """The small side of a network partition."""
    for server in (group.replica, *group.sentinels[1:]):
        server.kill()
    left = group.sentinels[0].client
    eventually(lambda: all(peer["is_sdown"] for peer in left.sentinel_sentinels(SERVICE)))


@pytest.mark.parametrize(
    "fault", [freeze_the_replica, kill_the_sentinels, leave_one_sentinel_and_no_replica]
)
@pytest.mark.slow
def test_no_task_is_accepted_while_a_failover_cannot_be_ruled_out(new_redis, fault):
    group = Sentinels(new_redis, down_after=20 if fault is freeze_the_replica else 2)
    wq = WorkQueue(group.url, replica_wait=0.1)
    wq.enqueue("generate_pdf")
    group.replica.client.replicaof("NO", "ONE")
    fault(group)
    eventually(lambda: group.primary.client.info()["connected_slaves"] == 0)

    for _ in range(15):  # their waits outlast what the client remembers of the replica
        with pytest.raises(NotReplicated):
            wq.enqueue("generate_pdf")
    wq.close()


def test_the_sentinel_with_the_latest_news_is_believed(new_redis, new_project, server):
    replaced = new_redis().start()
    stale = start_sentinel(new_redis, replaced)
    informed = start_sentinel(new_redis, server, f"sentinel config-epoch {SERVICE} 1")

    new_project(f"redis+sentinel://{addresses([stale, informed])}/{SERVICE}").wq.enqueue("job")

    assert (replaced.client.llen("task_queue"), server.client.llen("task_queue")) == (0, 1)


def test_a_stale_sentinel_does_not_bar_writes_after_a_dropped_connection(new_redis, server):
    stale = start_sentinel(new_redis, new_redis().start())
    informed = start_sentinel(new_redis, server, f"sentinel config-epoch {SERVICE} 1")
    wq = WorkQueue(f"redis+sentinel://{addresses([stale, informed])}/{SERVICE}")

    for _ in range(3):
        wq.enqueue("job")
        server.client.client_kill_filter(_type="normal", skipme=True)

    assert server.client.llen("task_queue") == 3
    wq.close()


def test_sentinels_that_are_down_or_out_of_date_are_passed_over(new_redis, new_project, server):
    gone = new_redis().start()
    stale, informed = start_sentinel(new_redis, gone), start_sentinel(new_redis, server)
    gone.kill()
    url = f"redis+sentinel://127.0.0.1:{free_port()},{addresses([stale, informed])}/{SERVICE}"
    wq = new_project(url).wq

    with pytest.raises(RedisUnavailable):
        wq.admin.ping()
    wq.enqueue("generate_pdf")

    assert server.client.llen("task_queue") == 1


def test_sentinel_and_the_primary_each_have_a_login(new_redis, new_project):
    primary = new_redis(password="for-data").start()
    sentinel = start_sentinel(
        new_redis, primary, f"sentinel auth-pass {SERVICE} for-data", password="for-sentinel"
    )
    url = f"redis+sentinel://:for-data@{addresses([sentinel])}/{SERVICE}/3"

    new_project(f"{url}?sentinel_password=for-sentinel").wq.enqueue("generate_pdf")

    assert list(primary.client.info("keyspace")) == ["db3"]
    with pytest.raises(LoginRefused):
        new_project(url).wq.admin.ping()


def test_a_wrong_name_or_scheme_is_explained(new_redis, new_project, server):
    sentinel = start_sentinel(new_redis, server)

    with pytest.raises(RedisUnavailable, match="Sentinel knows no primary named 'other'"):
        new_project(f"redis+sentinel://{addresses([sentinel])}/other").wq.admin.ping()
    assert "names a Sentinel" in new_project(sentinel.url).run("worker").stderr
