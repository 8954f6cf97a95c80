"""Workflows on real workers: every pool, restarts, outages, history and limits."""

import json
import signal
import time

import pytest

from chaos.leaks import PERMANENT_KEYS, lasting_keys
from tests.engine.durable import TARGET
from tests.engine.jobs import move_clock, release
from tests.support.waiting import eventually
from workqueue import Conflict, TaskFailed

POOLS = ("thread", "async", "process", "async process")
SMALL = {"WORKQUEUE_CHILD_PROCESSES": 1, "WORKQUEUE_ASYNC_CONCURRENCY": 2}
DAY = 24 * 3600


def waits_for(project, handle, words):
    eventually(lambda: words in (handle.get().waiting_for or ""), 60, explain=project.outputs)
    return handle.get()


def leftovers(server):
    return sorted(
        key for key in lasting_keys(server.client) - PERMANENT_KEYS if ":bell:" not in key
    )


def test_a_workflow_outlives_its_workers_in_every_pool(project, wq, server):
    handles = [wq.enqueue(pool, {"seconds": DAY}) for pool in POOLS]
    worker = project.worker(TARGET, **SMALL)
    for handle in handles:
        assert waits_for(project, handle, "the sleep 'nap' to end").state == "scheduled"
    worker.kill()
    wq.admin.retry(handles[0].id)
    worker = project.worker(TARGET, **SMALL)
    waits_for(project, handles[0], "the signal")
    assert handles[1].get().state == "scheduled"
    move_clock(server, DAY)
    for handle in handles:
        waits_for(project, handle, "the signal")
        handle.signal("go", "on")

    assert [handle.result(30) for handle in handles] == [[[2, 4], "on", 1]] * 4
    assert project.lines("steps.txt") == ["first"] * 4
    assert len(project.wait_for_lines(12)) == 12
    assert all(line.startswith("SUCCESS") for line in project.lines())
    move_clock(server, 2 * DAY)
    eventually(lambda: not project.count("completed"))
    eventually(lambda: server.client.zcard("{task_queue}:workers") == 1)
    worker.stop()
    assert leftovers(server) == []


@pytest.mark.slow
def test_signals_and_steps_over_http_and_in_the_command(project, wq):
    http, handle, other = project.producer().http, wq.enqueue("thread"), wq.enqueue("thread")
    path, once = f"/api/v1/tasks/{handle.id}", {"Idempotency-Key": "click-1"}
    sent = [http.post(f"{path}/signals/go", content='{"by": "ada"}', headers=once) for _ in "12"]
    assert [reply.json() for reply in sent] == [{"duplicate": False}, {"duplicate": True}]
    assert http.post(f"{path}/signals/a/b%20c").status_code == 200
    assert "not valid JSON" in http.post(f"{path}/signals/go", content="yes").json()["error"]
    assert http.post("/api/v1/tasks/nobody/signals/go").status_code == 404
    assert project.run("signal", other.id, "go", "yes").returncode == 2
    assert project.run("signal", other.id, "other", "-1").returncode == 0
    assert project.run("signal", other.id, "go", '"yes"').stdout == f"Sent go to {other.id}\n"
    project.worker(TARGET, **SMALL)

    task = http.get(f"{path}?wait=30").json()
    assert (task["result"][1], other.result(30)[1]) == ({"by": "ada"}, "yes")
    assert [step["kind"] for step in task["steps"]] == ["step", "map", "sleep", "receive"]
    assert task["steps"][1]["children"] == {"total": 2, "ended": 2, "failed": 0}
    assert all(task["created_at"] <= s["started_at"] <= s["ended_at"] for s in task["steps"])
    assert http.post(f"{path}/signals/go").status_code == 409
    assert project.run("signal", handle.id, "go").returncode == 4
    assert json.loads(project.run("show", handle.id, "--json").stdout)["steps"] == task["steps"]
    assert "doubles" in project.run("show", handle.id).stdout
    assert "doubles" in http.get(f"/ui/tasks/{handle.id}").text


@pytest.mark.slow
def test_a_worker_that_has_lost_the_task_stores_no_step(project, wq):
    handle, frozen = wq.enqueue("gated"), project.worker(TARGET, WORKQUEUE_LEASE=3, **SMALL)
    project.wait_for_lines(1, "steps.txt")
    frozen.signal(signal.SIGSTOP)
    other = project.worker(TARGET, "--queues", "default", **SMALL)
    project.wait_for_lines(2, "steps.txt")
    other.signal(signal.SIGSTOP)
    release(project)
    frozen.signal(signal.SIGCONT)
    assert wq.enqueue("double", {"n": 1}, queue="low").result(30) == 2
    assert handle.get().steps == []
    other.signal(signal.SIGCONT)

    assert handle.result(30) == [other.pid, other.pid]
    assert project.lines("steps.txt") == ["gated", "gated", "after"]


@pytest.mark.slow
def test_a_step_outlasts_an_outage_that_is_longer_than_the_time_out(new_redis, new_project):
    server = new_redis("--appendonly", "yes", "--appendfsync", "always").start()
    project = new_project(server.url)
    handle, worker = project.wq.enqueue("gated", timeout=3), project.worker(TARGET, **SMALL)
    project.wait_for_lines(1, "steps.txt")
    server.kill()
    release(project)
    began = time.monotonic()
    eventually(lambda: time.monotonic() > began + 4)
    assert project.lines("steps.txt") == ["gated"]
    server.start()

    assert handle.result(30) == [worker.pid, worker.pid]
    assert project.lines("steps.txt") == ["gated", "after"]


def test_steps_are_history_only_once_their_task_has_ended(project, wq, server):
    project.worker(TARGET, WORKQUEUE_COMPLETED_BYTES=1, WORKQUEUE_UNREAD_BYTES="1MB", **SMALL)
    handle = wq.enqueue("thread")
    handle.signal("unheard", "x" * 100_000)
    waits_for(project, handle, "the signal")
    eventually(lambda: not project.count("completed"))
    handle.signal("go")
    eventually(lambda: wq.admin.history_stats().unread_bytes > 100_000)

    assert handle.result(30) == [[2, 4], None, 1]
    eventually(lambda: not server.client.keys("*steps*"))


@pytest.mark.slow
def test_the_limits_of_a_workflow(project, wq):
    project.worker(TARGET, WORKQUEUE_FAILED_BYTES="1GB", **SMALL)
    assert wq.enqueue("long", {"steps": 10_000, "size": 1}).result(120) == 10_000
    assert wq.enqueue("long", {"steps": 257, "size": 2**20 - 2}).result(120) > 2**28
    with pytest.raises(TaskFailed, match=r"'step-20000' is refused: a task may have 20,000 steps"):
        wq.enqueue("long", {"steps": 20_001}).result(120)
    with pytest.raises(TaskFailed, match="may store 512 MiB"):
        wq.enqueue("long", {"steps": 600, "size": 2**20 - 2}).result(120)
    flooded = wq.enqueue("thread", delay=DAY)
    for _ in range(20_000):
        flooded.signal("go")
    with pytest.raises(Conflict, match="20,000 signals"):
        flooded.signal("go")


@pytest.mark.slow
def test_a_map_whose_worker_is_killed_makes_each_child_once(project, wq):
    handle, worker = wq.enqueue("wide", {"count": 30_000}), project.worker(TARGET, **SMALL)
    eventually(lambda: project.count("total_done"))
    worker.kill()
    assert handle.get().state == "active"
    project.worker(TARGET, **SMALL)

    assert handle.result(120) == 30_000 * 29_999
    assert project.count("total_done") == 30_001


@pytest.mark.slow
def test_a_map_that_fills_redis_makes_way_for_its_children(new_redis, new_project):
    project = new_project(new_redis("--maxmemory", "8mb").start().url)
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1, **SMALL)

    assert project.wq.enqueue("wide", {"count": 10_000}).result(120) == 10_000 * 9999
    assert project.count("total_done") == 10_001
    assert any("must wait for room" in line for line in project.lines())


@pytest.mark.slow
def test_deleting_a_parent_cancels_more_children_than_one_step_holds(project, wq, server):
    handle = wq.enqueue("wide", {"count": 1200, "delay": DAY})
    worker = project.worker(TARGET, **SMALL)
    waits_for(project, handle, "1,200 of the 1,200 children")
    worker.stop()
    wq.admin.delete(handle.id)

    assert project.count("canceled") == 1200
    wq.admin.apply_to_matching("delete")
    assert leftovers(server) == []
