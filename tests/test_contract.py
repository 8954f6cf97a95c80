"""The two scripts, as the README describes them."""

import json
import stat

import pytest

from tests.support.waiting import eventually

EMAIL = {
    "type": "send_email",
    "retries": 3,
    "payload": {"to": "alice@example.com", "subject": "Welcome"},
}


def test_a_task_goes_from_http_to_the_list_to_the_log_and_the_metrics(project, server):
    reply = project.producer().http.post("/enqueue", json=EMAIL)

    assert reply.status_code == 200
    (entry,) = map(json.loads, server.client.lrange("task_queue", 0, -1))
    assert entry["id"] == reply.json()["id"]
    assert {name: entry[name] for name in EMAIL} == EMAIL

    worker = project.worker()
    assert project.wait_for_lines(1) == [
        'SUCCESS: Task type: send_email Task payload: {"to": "alice@example.com", '
        '"subject": "Welcome"} Retries left: 3'
    ]
    assert "'alice@example.com' with subject 'Welcome'" in worker.output
    expected = {"total_jobs_in_queue": 0, "jobs_done": 1, "jobs_failed": 0}
    eventually(lambda: worker.http.get("/metrics").json() == expected)
    assert stat.S_IMODE((project.folder / "logs.txt").stat().st_mode) == 0o600


def test_fields_left_out_show_as_no_retries_and_an_empty_payload(project, server):
    project.producer().http.post("/enqueue", json={"type": "anything at all"})

    entry = json.loads(server.client.lindex("task_queue", 0))
    assert (entry["type"], entry["retries"], entry["payload"]) == ("anything at all", 0, {})


def test_the_other_two_types_print_what_they_do(project, wq):
    worker = project.worker()
    wq.enqueue("resize_image", {"new_x": 640, "new_y": 480}).result(10)
    wq.enqueue("generate_pdf").result(10)

    assert "new_x=640, new_y=480" in worker.output
    assert "Generating pdf...\n" in worker.output
    assert project.lines()[0] == (
        'SUCCESS: Task type: resize_image Task payload: {"new_x": 640, "new_y": 480} '
        "Retries left: 0"
    )


def test_a_failing_task_counts_down_its_retries_and_is_kept(project, wq):
    worker = project.worker()
    task = project.wait_for_state(wq.enqueue("nope", retries=2), "failed")

    assert project.lines() == [
        f"FAILURE: Task type: nope Task payload: {{}} Retries left: {left} "
        "Error message: unsupported task type: nope"
        for left in (2, 1, 0)
    ]
    assert (task.error, task.retries) == ("unsupported task type: nope", 0)
    assert worker.http.get("/metrics").json() == {
        "total_jobs_in_queue": 0,
        "jobs_done": 0,
        "jobs_failed": 3,
    }


def test_a_retry_goes_to_the_tail(project, wq):
    wq.enqueue("nope", retries=1)
    wq.enqueue("generate_pdf")
    project.worker(WORKQUEUE_CONCURRENCY=1)

    types = [line.split()[3] for line in project.wait_for_lines(3)]
    assert types == ["nope", "generate_pdf", "nope"]


def test_bare_tasks_from_any_client_run_even_with_an_empty_type(project, server):
    project.worker()
    server.client.rpush("task_queue", '{"type": "", "retries": 1, "payload": {}}')
    project.wait_for_lines(2)
    server.client.rpush("task_queue", '{"Type": "generate_pdf"}')

    assert project.wait_for_lines(3) == [
        "FAILURE: Task type:  Task payload: {} Retries left: 1 Error message: task type is empty",
        "FAILURE: Task type:  Task payload: {} Retries left: 0 Error message: task type is empty",
        "SUCCESS: Task type: generate_pdf Task payload: {} Retries left: 0",
    ]


def test_one_elif_is_all_that_a_new_type_takes(project, wq):
    project.add_branch("your_task", 'print("hello", payload["name"])')
    worker = project.worker()
    wq.enqueue("your_task", {"name": "world"}).result(10)

    assert "hello world" in worker.output


def test_three_threads_run_while_the_rest_wait_in_the_list(project, wq, server):
    project.add_branch("wait", "time.sleep(600)")
    worker = project.worker()
    wq.enqueue_many([{"type": "wait"}] * 5)

    eventually(lambda: project.count("active") == 3)
    assert server.client.llen("task_queue") == 2
    assert worker.http.get("/metrics").json()["total_jobs_in_queue"] == 2


def test_an_idle_worker_waits_in_blpop(project, server):
    project.worker()

    eventually(lambda: any(client["cmd"] == "blpop" for client in server.client.client_list()))


@pytest.mark.parametrize(
    ("payload", "named"), [({"to": "a@example.com"}, "'subject'"), ({"subject": "Hi"}, "'to'")]
)
def test_send_email_needs_to_and_subject(project, server, payload, named):
    reply = project.producer().http.post(
        "/enqueue", json={"type": "send_email", "payload": payload}
    )

    assert reply.status_code == 400
    assert named in reply.json()["error"]
    assert server.client.llen("task_queue") == 0
