"""Following and managing tasks, with `workqueue producer myapp:wq` and a worker."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from tests.support.waiting import eventually
from tests.web.calls import TASKS, count, create, look_up, ok, queues, reaches, refusal
from workqueue.web.api.waiting import MAX_WAITERS


@pytest.fixture(scope="module")
def worker(module_project):
    return module_project.worker("myapp:wq", WORKQUEUE_CONCURRENCY=1)


@pytest.fixture(scope="module")
def http(module_project, worker):
    return module_project.producer("myapp:wq").http


def act(http, task_id, action):
    return http.post(f"{TASKS}/{task_id}/{action}")


def test_a_completed_task_shows_its_result_and_its_attempt(http, worker):
    payload = {"order_id": "7", "customer": {"name": "Zoë"}}
    task = look_up(http, create(http, "invoice", payload=payload)["id"], wait=30)

    assert (task["state"], task["result"], task["error"]) == ("completed", "8 for Zoë", None)
    assert (task["queue"], task["retries"], task["waiting_for"]) == ("high", 5, None)
    (attempt,) = task["attempts"]
    assert f"-{worker.pid}-" in attempt["worker"]
    assert (attempt["started_at"], attempt["ended_at"]) == (task["started_at"], task["ended_at"])
    assert "ended already" in refusal(act(http, task["id"], "cancel"), 409, "conflict")
    assert "is completed" in refusal(act(http, task["id"], "retry"), 409, "conflict")


def test_a_failed_task_shows_its_attempts_and_runs_again_with_its_first_retries(http):
    task_id = create(http, "fail", retries=1, backoff=0, queue="low")["id"]
    task = look_up(http, task_id, wait=30)

    assert (task["state"], task["retries"], task["error"]) == ("failed", 0, "no luck")
    assert [attempt["number"] for attempt in task["attempts"]] == [1, 2]
    assert "RuntimeError: no luck" in task["attempts"][1]["traceback"]

    assert ok(http.post("/api/v1/queues/LOW/pause"))["paused"]
    task = ok(act(http, task_id, "retry"))
    assert (task["state"], task["retries"]) == ("pending", 1)
    assert task["waiting_for"] == "the paused queue low to be resumed"
    assert queues(http)["low"]["oldest_age"] >= 0
    assert not ok(http.post("/api/v1/queues/low/resume"))["paused"]
    assert len(look_up(http, task_id, wait=30)["attempts"]) == 4
    low = queues(http)["low"]
    assert (low["failed"], low["total_failed"], low["total_done"]) == (1, 2, 0)
    assert low["oldest_age"] is None


def test_a_scheduled_task_can_be_canceled_or_run_now(http):
    first, second = (create(http, "echo", delay=3600)["id"] for _ in range(2))

    assert ok(act(http, first, "cancel"))["state"] == "canceled"
    for task_id in (first, second):
        ok(act(http, task_id, "retry"))
        assert look_up(http, task_id, wait=30)["state"] == "completed"


def test_a_running_task_reports_progress_and_is_told_to_cancel(http, worker):
    task_id = create(http, "report", retries=3)["id"]

    task = look_up(http, task_id, wait=30, progress=1)
    assert (task["state"], task["progress"]) == ("active", {"fraction": 0.5, "message": "halfway"})
    (info,) = ok(http.get("/api/v1/workers"))["workers"]
    assert (info["pid"], [each["id"] for each in info["running"]]) == (worker.pid, [task_id])
    assert info["queues"] == {"critical": 10, "high": 5, "default": 3, "low": 1}
    assert "report" in info["types"]
    behind = create(http, "echo")
    assert behind["waiting_for"] == "its turn: the workers that can run it are busy"
    assert "cancel it first" in refusal(http.delete(f"{TASKS}/{task_id}"), 409, "conflict")

    ok(act(http, task_id, "cancel"), 202)
    assert look_up(http, task_id, wait=30)["state"] == "canceled"
    assert http.delete(f"{TASKS}/{task_id}").status_code == 204
    refusal(http.get(f"{TASKS}/{task_id}"), 404, "not_found")


def test_waiting_for_names_a_backoff_a_parent_and_a_limit(http):
    retrying = reaches(http, create(http, "fail", retries=1, backoff=600)["id"], "retry")
    assert retrying["waiting_for"].startswith(f"its retry time, {retrying['run_at'][:19]}")

    child = create(http, "echo", depends_on=[retrying["id"]])
    assert child["waiting_for"] == f"task {retrying['id']} to complete"
    ok(act(http, retrying["id"], "retry"))
    reaches(http, retrying["id"], "failed")
    assert "which has failed" in look_up(http, child["id"])["waiting_for"]

    _, held = (create(http, "hourly")["id"] for _ in range(2))
    eventually(lambda: "the limit hourly:" in str(look_up(http, held)["waiting_for"]))


@pytest.mark.parametrize("task_id", ["ghost", "%ff", "a%00b", "x" * 500])
def test_an_unknown_id_is_404_everywhere(http, task_id):
    path = f"{TASKS}/{task_id}"

    for reply in (
        http.get(path),
        http.get(f"{path}?wait=30"),
        http.delete(path),
        act(http, task_id, "cancel"),
        act(http, task_id, "retry"),
    ):
        assert "never existed or is no longer kept" in refusal(reply, 404, "not_found")


@pytest.mark.parametrize("query", ["wait=31", "wait=-1", "wait=nan", "wait=1&wait=2", "wiat=1"])
def test_a_bad_wait_is_refused(http, query):
    assert "wait" in refusal(http.get(f"{TASKS}/any?{query}"))


def test_a_wait_that_runs_out_gives_the_present_state(http):
    reply = http.get(f"{TASKS}/{create(http, delay=3600)['id']}?wait=0.1")

    assert ok(reply)["state"] == "scheduled"
    assert "Retry-After" not in reply.headers


def test_waiters_past_their_share_are_turned_away_and_enqueues_go_on(http, module_project):
    extra = 20
    for release in ("first", "second"):  # the second round shows that the share came back
        task_id = create(http, "hold", payload={"until": release})["id"]
        with ThreadPoolExecutor(MAX_WAITERS + extra) as pool:
            path = f"{TASKS}/{task_id}?wait=30"
            calls = [pool.submit(http.get, path) for _ in range(MAX_WAITERS + extra)]
            replies = (call.result() for call in as_completed(calls))

            for reply in islice(replies, extra):
                assert ok(reply)["state"] in ("pending", "active")
                assert reply.headers["Retry-After"] == "1"
            create(http, "echo")
            assert sum(call.done() for call in calls) == extra
            module_project.write(release, "")
            assert [ok(reply)["state"] for reply in replies] == ["completed"] * MAX_WAITERS


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ({"customer": {"name": "A"}}, "payload.order_id is required"),
        ({"order_id": "x", "customer": {"name": "A"}}, "payload.order_id must be a whole number"),
        ({"order_id": 1, "customer": {"name": "A", "born": "x"}}, "payload.customer.born must"),
        ({"order_id": 1, "customer": {"name": "A"}, "cc": 1}, "payload.cc is not expected"),
    ],
)
def test_a_payload_that_misfits_its_handler_is_refused_by_argument(http, payload, cause):
    task, before = {"type": "invoice", "payload": payload}, count(http)

    for reply in (
        http.post("/enqueue", json=task),
        http.post(TASKS, json=task),
        http.post(f"{TASKS}/batch", json={"tasks": [task]}),
        http.put("/api/v1/schedules/bill", json={"every": 60, "task": task}),
    ):
        assert cause in refusal(reply)
    assert count(http) == before


def test_the_document_lists_each_handlers_schema(http):
    schemas = ok(http.get("/openapi.json"))["components"]["schemas"]

    invoice = schemas["Payload.invoice"]
    assert invoice["required"] == ["order_id", "customer"]
    customer = invoice["properties"]["customer"]["$ref"].removeprefix("#/components/schemas/")
    assert schemas[customer]["required"] == ["name"]


def test_what_the_code_declares_is_shown_and_cannot_be_deleted(http):
    for path in ("/api/v1/schedules/yearly", "/api/v1/limits/hourly"):
        eventually(lambda path=path: http.get(path).is_success)
        assert ok(http.get(path))["source"] == "code"
        assert "declared in a worker's code" in refusal(http.delete(path), 409, "conflict")
