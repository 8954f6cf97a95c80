"""`workqueue worker --processes N`."""

import os
import signal

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.project import is_gone
from tests.support.waiting import eventually


def member_pids(project, count, *, without=None):
    def pids():
        live = {worker.pid for worker in project.wq.admin.workers()} - {without}
        return live if len(live) == count else None

    return eventually(pids, 30, explain=project.outputs)


@pytest.mark.slow
def test_metrics_are_summed_and_a_killed_member_is_replaced(project, wq):
    # Each waits for the other, so both members must take one.
    project.add_branch(
        "meet",
        """
        import glob, os
        open(f"{os.getpid()}.here", "w").close()
        while len(glob.glob("*.here")) < 2:
            time.sleep(0.01)
        """,
    )
    supervisor = project.worker("--processes", 2, "--concurrency", 1)
    victim = min(member_pids(project, 2))

    def counts_reach(done, failed):
        expected = {"total_jobs_in_queue": 0, "jobs_done": done, "jobs_failed": failed}
        eventually(lambda: supervisor.http.get("/metrics").json() == expected)

    wq.enqueue_many([{"type": "meet"}, {"type": "meet"}, {"type": "nope"}])
    counts_reach(2, 1)

    os.kill(victim, signal.SIGKILL)
    member_pids(project, 2, without=victim)
    wq.enqueue("generate_pdf")
    counts_reach(3, 1)

    family = supervisor.descendants()
    assert supervisor.stop() == 0
    eventually(lambda: all(map(is_gone, family)))
    assert len(project.lines()) == 4


def test_ctrl_c_lets_tasks_finish_and_a_second_hands_them_back(project, wq):
    project.add_branch("slow", "time.sleep(100)")
    supervisor = project.worker("--processes", 1)
    task = wq.enqueue("slow")
    project.wait_for_state(task, "active")

    os.killpg(supervisor.pid, signal.SIGINT)
    supervisor.says("1 running tasks have 25 s")
    assert task.get().state == "active"
    os.killpg(supervisor.pid, signal.SIGINT)

    assert supervisor.exit_code(timeout=20) == 0
    assert task.get().state == "pending"


@pytest.mark.slow
def test_a_signal_to_every_process_leaves_the_whole_grace(project, wq):
    supervisor = project.worker(TARGET, "--processes", 2, "--concurrency", 1)
    members = member_pids(project, 2)
    tasks = wq.enqueue_many([{"type": "job", "payload": {"until": "go"}}] * 2)
    eventually(lambda: len(starts(project)) == 2)

    for process in supervisor.descendants():
        process.terminate()
    supervisor.says("Stopping", times=2)
    supervisor.signal(signal.SIGTERM)
    signaled = wq.admin.now()
    eventually(
        lambda: sum((w.seen_at - signaled).total_seconds() > 1 for w in wq.admin.workers()) == 2
    )
    release(project)

    assert supervisor.exit_code() == 0
    assert {task.result(0)["pid"] for task in tasks} == members


def test_members_do_not_outlive_a_killed_supervisor(project):
    supervisor = project.worker("--processes", 2)
    family = supervisor.descendants()

    supervisor.kill()

    eventually(lambda: all(map(is_gone, family)), explain=project.outputs)


def test_burst_ends_when_every_member_has(project, wq):
    wq.enqueue_many([{"type": "generate_pdf"}] * 200)

    assert project.run("worker", "--processes", 2, "--burst").returncode == 0
    assert project.count("completed") == len(project.lines()) == 200


def test_members_that_can_never_start_end_the_supervisor(project, server):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    server.client.config_set("maxmemory", "100mb")
    supervisor = project.worker("--processes", 2, wait=False)

    assert supervisor.exit_code() == 1
    assert "allkeys-lru" in supervisor.output
