"""Starting and stopping the two scripts, and living without Redis."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.project import is_gone
from tests.support.servers import free_port
from tests.support.waiting import eventually
from tests.web.calls import TASKS, create, ok, refusal

PASSWORD = "hunter2-secret"
SCRIPTS = {"producer.py": "PORT_PRODUCER", "worker.py": "PORT_WORKER"}


def only_line(program):
    assert program.exit_code() == 1
    (line,) = program.output.splitlines()
    assert PASSWORD not in line
    return line


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("WORKQUEUE_CONCURRENCY", "many"),
        ("REDIS_URL", f"redis://:{PASSWORD}@127.0.0.1:port"),
        # Without a token it never gets as far as listening.
        ("WORKQUEUE_HOST", "0.0.0.0"),
    ],
)
def test_a_bad_setting_ends_it_with_one_line(project, wq, script, variable, value):
    task = wq.enqueue("generate_pdf")
    program = project.start(script, **{SCRIPTS[script]: free_port(), variable: value})

    assert variable in only_line(program)
    assert task.get().state == "pending"


@pytest.mark.parametrize(("script", "variable"), SCRIPTS.items())
def test_a_taken_port_ends_it_with_one_line(project, wq, script, variable):
    task, port = wq.enqueue("generate_pdf"), free_port()
    with socket.create_server(("127.0.0.1", port)):
        line = only_line(project.start(script, **{variable: port}))

    assert line == f"Error: port {port} is taken; set {variable} to a free one"
    assert task.get().state == "pending"


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_wrong_password_ends_it_with_one_line(new_redis, new_project, script):
    server = new_redis(password="right").start()
    project = new_project(server.url.replace("right", PASSWORD))

    assert "REDIS_URL" in only_line(project.start(script, **{SCRIPTS[script]: free_port()}))


@pytest.mark.slow
def test_a_second_producer_is_refused_and_a_killed_one_leaves_nothing(project):
    first = project.producer(WORKQUEUE_HTTP_PROCESSES=2)
    assert "PORT_PRODUCER" in only_line(project.start("producer.py", PORT_PRODUCER=first.port))
    create(first.http)
    children = first.descendants()
    assert len(children) >= 2

    first.kill()

    eventually(lambda: all(map(is_gone, children)))
    create(project.start("producer.py", port=first.port, PORT_PRODUCER=first.port).answers().http)


@pytest.mark.slow
def test_of_producers_that_start_together_one_gets_the_port(project):
    port = free_port()
    producers = [project.start("producer.py", port=port, PORT_PRODUCER=port) for _ in range(3)]

    (winner,) = eventually(lambda: [each for each in producers if "listening" in each.output], 30)

    create(winner.http)
    assert all("PORT_PRODUCER" in only_line(each) for each in producers if each is not winner)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_producer_cleanly_and_answers_its_waiters(project, server, number):
    producer = project.producer().says("listening")
    path, children = f"{TASKS}/{create(producer.http)['id']}?wait=30", producer.descendants()
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(producer.http.get, path)
        eventually(server.client.pubsub_channels)
        producer.signal(number)

        assert ok(waiter.result())["state"] == "pending"
    assert producer.exit_code() == 0
    eventually(lambda: all(map(is_gone, children)))
    assert len(producer.output.splitlines()) == 1, producer.output


def test_the_workers_port_can_be_turned_off(project):
    worker = project.worker(PORT_WORKER="off")

    states = [each.status for each in psutil.Process(worker.pid).net_connections()]
    assert psutil.CONN_LISTEN not in states


def test_without_redis_both_say_so_hide_the_password_and_recover(new_redis, new_project):
    server = new_redis(password=PASSWORD)
    project = new_project(server.url)
    producer, worker = project.producer(), project.worker(wait=False).answers()
    task = {"type": "generate_pdf"}

    reply = producer.http.post("/enqueue", json=task)
    errors = [refusal(reply, 500, "redis_unavailable")]
    assert f"cannot reach Redis at 127.0.0.1:{server.port}" in errors[0]
    for reply in (
        producer.http.post(TASKS, json=task),
        producer.http.post(f"{TASKS}/batch", json={"tasks": [task]}),
        producer.http.delete(f"{TASKS}/a"),
        *map(producer.http.get, (TASKS, f"{TASKS}/a?wait=30", "/metrics/prometheus")),
        *(producer.http.get(f"/api/v1/{path}") for path in ("queues/stats", "workers", "limits")),
        *(each.http.get(path) for each in (producer, worker) for path in ("/health", "/ready")),
        worker.http.get("/metrics"),
    ):
        errors.append(refusal(reply, 503, "redis_unavailable"))
    refusal(producer.http.post("/enqueue", json={}))
    assert worker.http.get("/metrics/prometheus").is_success
    producer.says("make redis-up")

    server.start()

    project.wait_for_state(ok(producer.http.post("/enqueue", json=task))["id"], "completed")
    for program in (producer, worker):
        assert ok(program.http.get("/ready")) == {"status": "ok"}
        assert "Traceback" not in program.output
    assert PASSWORD not in "".join([*errors, producer.output, worker.output])


@pytest.mark.slow
def test_a_redis_that_falls_silent_gives_a_500_that_names_the_task(project, server):
    http = project.producer().http
    create(http)
    server.process.send_signal(signal.SIGSTOP)

    reply = http.post("/enqueue", json={"type": "job", "id": "a"})

    assert "task a may exist all the same" in refusal(reply, 500, "redis_unavailable")
    assert reply.json()["ids"] == ["a"]
