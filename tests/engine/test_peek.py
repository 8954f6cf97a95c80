"""A bare RPUSH wakes an idle worker, which asks no more of Redis for that."""

import pytest

from tests.engine.jobs import TARGET, starts
from tests.support.waiting import eventually

BARE = '{"type": "job"}'
NO_POLL = """
    import workqueue.store.fleet
    from tests.engine.jobs import wq

    workqueue.store.fleet.IDLE_SECONDS = 600
"""


def peekers(server):
    clients = server.client.client_list()
    return sum(client["cmd"] == "blmove" and "b" in client["flags"] for client in clients)


def calls(server, command):
    stats = server.client.info("commandstats").get(f"cmdstat_{command}", {})
    return stats.get("calls", 0) + stats.get("rejected_calls", 0)


def let_it_poll(server, times=4):
    polls = calls(server, "blpop")
    eventually(lambda: calls(server, "blpop") >= polls + times)


def test_a_bare_push_starts_without_the_poll_and_only_once(project, wq, server):
    project.write("no_poll.py", NO_POLL)
    for _ in range(2):
        project.worker("no_poll:wq", REDIS_URL=f"{server.url}?socket_timeout=700")

    for count in range(2, 12, 2):
        eventually(lambda: peekers(server))
        server.client.rpush("task_queue", BARE)
        eventually(lambda count=count: project.count("completed") == count - 1)
        wq.enqueue("job").result(20)

    assert len(starts(project)) == 10


@pytest.mark.parametrize("hindrance", ["paused", "busy", "full"])
def test_the_peek_does_not_spin(project, wq, server, hindrance):
    if hindrance == "paused":
        wq.admin.pause("default")
    elif hindrance == "busy":
        wq.enqueue_many([{"type": "job", "payload": {"until": "go"}}] * 3)
    else:
        server.client.config_set("maxmemory", 1)
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1 if hindrance == "busy" else 3)

    if hindrance == "busy":
        beats = calls(server, "evalsha")
        eventually(lambda: calls(server, "evalsha") >= beats + 4)
    else:
        let_it_poll(server)

    assert calls(server, "blmove") == (hindrance == "full")


def test_the_poll_finds_what_no_peek_can(project, server):
    server.client.execute_command("ACL", "SETUSER", "default", "-blmove")
    project.worker(TARGET)
    let_it_poll(server, 1)
    for key in ("task_queue", "{task_queue}:queue:low"):
        server.client.rpush(key, BARE)

    eventually(lambda: project.count("completed") == 2)
