"""Connections that go silent, are closed, are refused or are shared."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine.jobs import TARGET
from tests.servers.load import Load
from tests.support.waiting import eventually
from workqueue.errors import Conflict, RedisUnavailable


@pytest.mark.slow
def test_half_open_sockets_are_noticed_and_work_resumes(new_project, server, proxy):
    project = new_project(proxy.url)
    producer, worker = project.producer(), project.worker()
    (inbox,) = eventually(server.client.pubsub_channels)

    with Load(producer) as load:
        load.flows()
        proxy.go_silent()
        worker.says("Cannot reach Redis", timeout=10)
        load.completes_a_task(project, on=server, within=10)
        # Redis still counts the dead subscription, beside the new one.
        eventually(lambda: server.client.pubsub_numsub(inbox) == [(inbox, 2)], 10)

    load.assert_nothing_is_lost(project)
    assert load.refusals == []
    assert len(project.lines()) == len(load.accepted)


@pytest.mark.slow
def test_a_waiter_hears_of_an_end_that_a_silent_socket_swallowed(new_project, wq, server, proxy):
    task = wq.enqueue("generate_pdf")
    ended = new_project(proxy.url).wq.admin.watch(task.id)
    eventually(server.client.pubsub_channels)
    proxy.go_silent()
    task.cancel()

    assert ended.result(20).word == "canceled"


def test_a_waiter_looks_again_when_redis_took_its_subscription_but_no_script(wq, server):
    task = wq.enqueue("generate_pdf")
    ended = wq.admin.watch(task.id)
    eventually(server.client.pubsub_channels)
    server.client.execute_command("ACL", "SETUSER", "default", "-evalsha", "-fcall")
    server.client.client_kill_filter(_type="pubsub")
    server.client.hdel("{task_queue}:places", task.id)
    eventually(lambda: server.client.pubsub_channels() and server.client.acl_log()[0]["count"] > 1)
    server.client.execute_command("ACL", "SETUSER", "default", "+evalsha", "+fcall")

    assert ended.result(20).word == "deleted"


def test_connections_that_redis_closed_while_idle_cost_no_error(wq, server):
    task = wq.enqueue("generate_pdf")
    for call in (task.get, task.cancel, lambda: wq.enqueue("generate_pdf")):
        assert server.client.client_kill_filter(_type="normal", skipme=True) == 1
        call()

    assert task.get().state == "canceled"


@pytest.mark.slow
def test_a_server_with_no_room_for_a_client_says_so(wq, server):
    server.client.config_set("maxclients", 1)

    with pytest.raises(RedisUnavailable) as refusal:
        wq.enqueue("generate_pdf")
    assert not refusal.value.ids

    server.client.config_set("maxclients", 10)
    assert wq.enqueue("generate_pdf").get().state == "pending"


def test_threads_get_their_own_replies_while_connections_are_cut(wq, server):
    cutting = threading.Lock()

    def enqueue_and_read(number):
        if number % 40 == 0:
            with cutting:
                server.client.client_kill_filter(_type="normal")
        try:
            return wq.enqueue("generate_pdf", {"number": number}).get().payload["number"]
        except RedisUnavailable:
            return None

    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(enqueue_and_read, range(800)))

    assert all(answer in (number, None) for number, answer in enumerate(answers))
    assert 400 < len(answers) - answers.count(None) <= server.client.llen("task_queue") <= 800


def test_a_forked_child_leaves_its_parents_connections_alone(project, server):
    project.write(
        "forks.py",
        """
        import os
        from workqueue import WorkQueue

        wq = WorkQueue()
        wq.admin.watch(wq.enqueue("before").id)
        child = os.fork()
        for number in range(200):
            assert wq.enqueue("after", {"pid": os.getpid()}).get().payload["pid"] == os.getpid()
        if child:
            assert os.waitpid(child, 0)[1] == 0
            wq.enqueue("last")
            assert wq.store.breaks == 0
        else:
            wq.close()
        """,
    )
    program = project.start("forks.py", port=0)

    assert program.exit_code() == 0, program.output
    assert server.client.llen("task_queue") == 402


@pytest.mark.slow
def test_an_idle_worker_asks_as_little_with_300_threads_as_with_3(new_project, server, proxy):
    def blpops():
        return server.client.info("commandstats").get("cmdstat_blpop", {"calls": 0})["calls"]

    def idle_cost(threads):
        """Round trips a second, which a slow machine can only lower, and connections."""
        project = new_project(server.url)
        worker = project.worker(REDIS_URL=proxy.url, WORKQUEUE_CONCURRENCY=threads)
        project.wq.close()
        at_rest = blpops() + 2
        eventually(lambda: blpops() >= at_rest)
        requests, began = proxy.requests, time.monotonic()
        eventually(lambda: blpops() >= at_rest + 6)
        rate = (proxy.requests - requests) / (time.monotonic() - began)
        connections = server.client.info()["connected_clients"] - 1
        worker.stop()
        return rate, connections

    for threads in (3, 300):
        rate, connections = idle_cost(threads)
        assert rate < 5
        assert connections <= 4


def test_forks_that_run_no_hooks_lose_no_task_and_get_their_results(project):
    project.write(
        "forks.py",
        """
        import os, time

        os.register_at_fork = lambda **hooks: None  # uWSGI's forks run none
        from workqueue import WorkQueue

        wq = WorkQueue()
        wq.enqueue("nothing").result(30)
        # With the clock stopped too, only an id's random part tells the children apart.
        time.time_ns = lambda now=time.time_ns(): now
        children = []
        for _ in range(4):
            if not (child := os.fork()):
                handles = [wq.enqueue("nothing") for _ in range(200)]
                assert wq.enqueue("job", {"sleep": 0.2}).result(30)
                os._exit(0)
            children.append(child)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
        """,
    )
    project.worker(TARGET)
    program = project.start("forks.py")

    assert program.exit_code(60) == 0, program.output
    eventually(lambda: project.count("completed") == 1 + 4 * 201)


def test_another_task_under_a_generated_id_is_not_taken_for_a_resend(wq, monkeypatch):
    first = wq.enqueue("job", {"n": 1})
    monkeypatch.setattr("workqueue.store.new_tasks.new_id", lambda: first.id)

    with pytest.raises(Conflict, match="with other content"):
        wq.enqueue("job", {"n": 2})
    assert first.get().payload == {"n": 1}
