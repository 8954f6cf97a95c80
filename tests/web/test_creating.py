"""Creating tasks: fields, ids, unique keys and batches."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from tests.web.calls import TASKS, count, create, create_many, listed, look_up, ok, refusal
from workqueue.model.options import KEPT_OPTIONS

BATCH = f"{TASKS}/batch"


def test_the_reply_is_the_task_and_where_to_find_it(api):
    fields = {
        "type": "job",
        "id": "order-7",
        "payload": {"n": 1},
        "metadata": {"by": "me"},
        "retries": 2,
        "backoff": 1.5,
        "timeout": 30,
        "unique": "customer 7",
    }
    reply = api.post(TASKS, json={**fields, "queue": "High"})

    task = ok(reply, 201)
    assert ok(api.get(reply.headers["Location"])) == task
    assert datetime.fromisoformat(task.pop("created_at")).utcoffset() == timedelta(0)
    assert task == {
        **dict.fromkeys(KEPT_OPTIONS),
        **fields,
        **dict.fromkeys(["run_at", "started_at", "ended_at", "progress", "result", "error"]),
        "expires_at": None,
        "mapped_by": None,
        "schedule": None,
        "retries_known": True,
        **{name: [] for name in ("depends_on", "dependents", "attempts", "steps", "logs")},
        "queue": "high",
        "state": "pending",
        "waiting_for": "a worker: there is no live worker on the queue high",
        "cancel_requested": False,
    }


def test_enqueue_takes_the_same_fields(api):
    reply = api.post("/enqueue", json={"type": "job", "id": 7, "queue": "low", "delay": "60"})

    assert ok(reply) == {"id": "7"}
    task = look_up(api, "7")
    wait = datetime.fromisoformat(task["run_at"]) - datetime.fromisoformat(task["created_at"])
    assert (task["queue"], task["state"]) == ("low", "scheduled")
    assert wait.total_seconds() == pytest.approx(60, abs=0.002)


@pytest.mark.parametrize(
    "run_at", ["2130-01-31T10:00:00+01:00", "2130-01-31t09:00:00.000000000z", "2130-01-31 09:00Z"]
)
def test_run_at_is_shown_in_utc(api, run_at):
    task = create(api, run_at=run_at)

    assert (task["state"], task["run_at"]) == ("scheduled", "2130-01-31T09:00:00Z")
    assert task["waiting_for"] == "its time, 2130-01-31T09:00:00.000Z"


@pytest.mark.parametrize("run_at", ["2001-01-01T00:00:00Z", "0001-01-01T00:00:00+14:00"])
def test_a_time_that_has_passed_means_now(api, run_at):
    assert create(api, run_at=run_at)["state"] == "pending"


def test_the_same_id_again_returns_the_first_task(api):
    first = create(api, id="a", retries=1, payload={"x": 1, "y": 2})
    again = {"Type": "job", "id": "a", "retries": "1", "payload": {"y": 2, "x": 1}, "delay": None}

    assert ok(api.post(TASKS, json=again)) == first
    ok(api.post(f"{TASKS}/a/cancel"))
    assert ok(api.post(TASKS, json=again))["state"] == "canceled"
    assert ok(api.post("/enqueue", json=again)) == {"id": "a"}
    assert count(api) == 1


@pytest.mark.parametrize(
    "change", [{"type": "other"}, {"payload": {"x": 2}}, {"queue": "low"}, {"delay": 5}]
)
def test_the_same_id_with_other_content_is_a_conflict(api, change):
    first = create(api, id="a", payload={"x": 1})
    reply = api.post(TASKS, json={"type": "job", "id": "a", "payload": {"x": 1}, **change})

    assert "'a' exists, with other content" in refusal(reply, 409, "conflict")
    assert look_up(api, "a") == first


@pytest.mark.parametrize("key", ["k-1", '"k-1"', "any text / at all?", "k" * 300])
def test_an_idempotency_key_does_what_an_id_does(api, key):
    def send(task_type):
        return api.post(TASKS, json={"type": task_type}, headers={"Idempotency-Key": key})

    first = ok(send("job"), 201)
    assert ok(send("job")) == look_up(api, first["id"]) == first
    refusal(send("other"), 409, "conflict")
    assert count(api) == 1


@pytest.mark.parametrize("key", [b"", "clé".encode(), b"not-a"])
def test_a_key_that_cannot_be_honoured_is_refused(api, key):
    reply = api.post(TASKS, json={"type": "job", "id": "a"}, headers={"Idempotency-Key": key})

    assert "Idempotency-Key" in refusal(reply)
    assert count(api) == 0


@pytest.mark.parametrize("field", ["id", "unique"])
def test_of_many_callers_at_once_one_creates_the_task(api, field):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: api.post(TASKS, json={"type": "a", field: 1}), range(24)))

    assert sorted(reply.status_code for reply in replies) == [200] * 23 + [201]
    assert len({reply.json()["id"] for reply in replies}) == count(api) == 1


def test_a_unique_key_is_held_until_its_task_ends(api):
    first = create(api, unique="k")

    assert ok(api.post(TASKS, json={"type": first["type"], "unique": "k", "retries": 5})) == first
    ok(api.post(f"{TASKS}/{first['id']}/cancel"))
    assert create(api, unique="k")["id"] != first["id"]
    assert "unique key" in refusal(api.post(f"{TASKS}/{first['id']}/retry"), 409, "conflict")


def test_a_full_batch_keeps_its_order(api):
    ids = create_many(api, [{"type": "job", "payload": {"n": n}} for n in range(1000)])

    tasks = ok(api.get(TASKS, params={"limit": 1000}))["tasks"]
    assert [(task["id"], task["payload"]["n"]) for task in tasks] == list(
        zip(ids, range(1000), strict=True)
    )
    assert create_many(api, []) == []


@pytest.mark.parametrize(
    ("bad", "status", "cause"),
    [
        ({"type": "job", "retries": -1}, 400, "tasks[2].retries must be"),
        ({"type": "job", "retires": 1}, 400, "tasks[2]: unknown field 'retires'"),
        (None, 400, "tasks[2] must be a JSON object"),
        ({"type": "send_email"}, 400, "tasks[2]: send_email needs"),
        ({"type": "job", "depends_on": ["ghost"]}, 400, "tasks[2]: depends_on names 'ghost'"),
        ({"type": "job", "id": "me", "depends_on": ["me"]}, 400, "cycle: me -> me"),
        ({"type": "other", "id": "taken"}, 409, "tasks[2]: a task with the id 'taken'"),
        ({"type": "other", "id": "twin"}, 409, "tasks[2]: a task with the id 'twin'"),
        ({"type": "job", "payload": {"a": "x" * 2**20}}, 413, "tasks[2]: payload is"),
    ],
)
def test_one_bad_task_keeps_the_whole_batch_out(api, bad, status, cause):
    create(api, id="taken")
    good = [{"type": "job", "id": "twin"}, {"type": "job", "unique": "k", "delay": 5}]

    assert cause in ok(api.post(BATCH, json={"tasks": [*good, bad, *good]}), status)["error"]
    assert listed(api) == ["taken"]
    create(api, unique="k")


def test_a_task_may_be_called_batch(api):
    assert create(api, id="batch") == look_up(api, "batch")


def test_a_batch_is_bounded_in_tasks_and_bytes(api):
    large = {"type": "job", "payload": {"a": "x" * 1_000_000}}

    too_many = api.post(BATCH, json={"tasks": [{"type": "job"}] * 1001})
    assert refusal(too_many) == "tasks must have at most 1,000 items"
    assert "4 MiB" in refusal(api.post(BATCH, json={"tasks": [large] * 5}), 413, "too_large")
    assert count(api) == 0
    assert len(create_many(api, [large] * 4)) == count(api) == 4


def test_a_batch_names_the_tasks_that_existed_already(api):
    held = create(api, unique="held")["id"]
    ids = create_many(api, [{"type": "job", "unique": key} for key in ("new", "held", "new")])

    assert ids == [ids[0], held, ids[0]]
    assert count(api) == 2


def test_an_idempotency_key_covers_a_whole_batch(api):
    def send(size):
        tasks = [{"type": "job"}] * size
        return api.post(BATCH, json={"tasks": tasks}, headers={"Idempotency-Key": "import 1"})

    first = ok(send(3), 201)
    assert ok(send(3)) == first
    for size in (2, 4):
        refusal(send(size), 409, "conflict")
    assert count(api) == 3


def test_a_batch_carries_a_graph_in_any_order(api):
    tasks = [{"id": "sum", "depends_on": ["a", "b"]}, {"id": "a"}, {"id": "b"}]

    assert create_many(api, [{"type": "job", **task} for task in tasks]) == ["sum", "a", "b"]
    task = look_up(api, "sum")
    assert (task["state"], task["depends_on"]) == ("blocked", ["a", "b"])
    assert task["waiting_for"] == "2 of the tasks that it depends on to complete"
    assert look_up(api, "a")["dependents"] == ["sum"]
