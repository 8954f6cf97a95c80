"""`workqueue dev`."""

import socket

import pytest
from redis import Redis

from tests.cli.dev import READY, free_ports, post_the_suggested_task, press_ctrl_c
from tests.support.project import is_gone
from tests.support.servers import free_port
from tests.support.waiting import eventually


@pytest.fixture
def fresh(new_project):
    """A project whose REDIS_URL has nothing listening."""
    return new_project(f"redis://localhost:{free_port()}/0")


def start_dev(project, *arguments, **variables):
    ports = free_ports() | variables
    return project.start("-m", "workqueue", "dev", *arguments, port=ports["PORT_PRODUCER"], **ports)


@pytest.mark.slow
def test_it_runs_the_folders_scripts_and_waiting_tasks_outlive_a_restart(fresh):
    fresh.add_branch("mine", "return 'from my branch'")
    dev = start_dev(fresh)

    assert post_the_suggested_task(dev).status_code == 200
    assert fresh.wait_for_lines(1)[0].startswith("SUCCESS: Task type: send_email")
    with Redis.from_url(fresh.env["REDIS_URL"]) as redis:
        assert redis.config_get("appendfsync") == {"appendfsync": "always"}
        assert redis.config_get("bind") == {"bind": "127.0.0.1 -::1"}
    fresh.wq.admin.pause("default")
    waiting = dev.http.post("/enqueue", json={"type": "mine"}).json()["id"]
    press_ctrl_c(dev)

    again = start_dev(fresh).says(READY, timeout=90)
    fresh.wq.admin.resume("default")
    assert fresh.wait_for_state(waiting, "completed").result == "from my branch"

    family = again.descendants()
    again.kill()
    eventually(lambda: all(map(is_gone, family)), 40, explain=lambda: str(family))


def test_ctrl_c_in_an_empty_folder_finishes_the_running_task_before_redis_goes(fresh):
    for script in ("producer.py", "worker.py"):
        (fresh.folder / script).unlink()
    dev = start_dev(fresh)
    fresh.wait_for_state(post_the_suggested_task(dev).json()["id"], "active", "completed")
    # The rule in our own producer.py does not apply here.
    assert dev.http.post("/enqueue", json={"type": "send_email", "delay": 600}).is_success

    press_ctrl_c(dev)

    assert fresh.lines()[0].startswith("SUCCESS: Task type: send_email")
    assert "Could not hand" not in dev.output
    assert {path.name for path in fresh.folder.iterdir()} == {".workqueue", "logs.txt"}


def test_ctrl_c_while_it_starts_leaves_nothing(fresh):
    press_ctrl_c(start_dev(fresh).says("Started Redis"))


def test_with_a_target_and_a_running_redis_it_starts_no_server(project, server):
    project.write(
        "app.py", "import workqueue\nwq = workqueue.WorkQueue()\n@wq.task\ndef ping(): return 1"
    )
    dev = start_dev(project, "app:wq")

    assert project.wq.handle(post_the_suggested_task(dev).json()["id"]).result(30) == 1
    press_ctrl_c(dev)
    assert server.answers()
    assert not (project.folder / ".workqueue").exists()


def test_when_one_program_cannot_run_it_stops_the_rest(fresh):
    fresh.write("worker.py", "(")
    dev = start_dev(fresh).says("Started Redis")
    family = dev.descendants()

    assert dev.exit_code() == 1
    assert "SyntaxError" in dev.output
    assert dev.output.endswith("Error: the worker ended, with code 1\n")
    assert all(map(is_gone, family))


def test_a_taken_port_is_named_before_anything_starts(fresh):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        dev = start_dev(fresh, PORT_WORKER=taken.getsockname()[1])
        assert dev.exit_code() == 1

    (line,) = dev.output.splitlines()
    assert "set PORT_WORKER" in line
