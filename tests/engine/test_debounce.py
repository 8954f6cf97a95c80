import json

import pytest

from tests.engine.jobs import TARGET, move_clock, release, starts
from tests.engine.test_keys import started
from tests.support.waiting import eventually
from workqueue import InvalidInput
from workqueue.model.task import TaskSpec
from workqueue.store import from_spec


def update(wq, n, period=30, **payload):
    return wq.enqueue("job", {"n": n, **payload}, unique="doc-7", debounce=period)


def seconds_to_start(handle):
    task = handle.get()
    return round((task.run_at - task.created_at).total_seconds())


@pytest.mark.slow
def test_every_way_in_replaces_the_payload_and_moves_the_start(project, wq, server):
    http = project.producer().http
    fields = {"type": "job", "unique": "doc-7", "debounce": 300}
    handle = update(wq, 0, 300)
    move_clock(server, 200)

    reply = http.post("/api/v1/tasks", json={**fields, "payload": {"n": 1}})
    assert (reply.status_code, reply.json()["id"], reply.json()["payload"]) == (
        200,
        handle.id,
        {"n": 1},
    )
    assert 500 <= seconds_to_start(handle) < 530
    batch = {"tasks": [{**fields, "payload": {"n": n}} for n in (2, 3)]}
    assert http.post("/api/v1/tasks/batch", json=batch).json() == {"ids": [handle.id] * 2}
    assert handle.get().payload == {"n": 3}
    command = project.run("enqueue", "job", '{"n": 4}', "--unique", "doc-7", "--debounce", 300)
    assert (command.stdout.strip(), handle.get().payload) == (handle.id, {"n": 4})
    server.client.rpush("task_queue", json.dumps({**fields, "payload": {"n": 5}}))
    project.worker(TARGET)
    eventually(lambda: handle.get().payload == {"n": 5})

    move_clock(server, 301)
    handle.result(10)
    assert started(project) == [5]
    for path, body in (("/enqueue", fields), ("/api/v1/tasks/batch", batch)):
        refusal = http.post(path, json=body, headers={"Idempotency-Key": "k"})
        assert (refusal.status_code, "Idempotency-Key" in refusal.text) == (400, True)


def test_a_steady_stream_cannot_keep_it_waiting_or_take_its_place(project, wq, server):
    for n in range(15):
        handle = update(wq, n)
        move_clock(server, 29)
    behind = wq.enqueue("job", {"n": "behind"})
    update(wq, "last")
    assert handle.get().state == "pending"

    project.run("worker", TARGET, "--burst", WORKQUEUE_CONCURRENCY=1)

    assert (started(project), behind.get().state) == (["last", "behind"], "completed")


def test_updates_to_a_running_task_make_one_follow_up(project, wq):
    project.worker(TARGET)
    running = update(wq, 0, 0.01, until="go")
    eventually(lambda: starts(project))

    update(wq, 1, 0.01).cancel()
    follow_up, *others = (update(wq, n, 0.01) for n in (2, 3, 4))
    wq.enqueue("nothing", delay=0.2).result(10)

    assert {handle.id for handle in others} == {follow_up.id} != {running.id}
    assert running.id in follow_up.get().waiting_for
    release(project)
    follow_up.result(10)
    assert started(project) == [0, 4]


def test_a_resend_overwrites_no_later_update_even_once_that_has_run(project, wq, server):
    def prepared(n):
        fields = {"type": "job", "payload": {"n": n}, "unique": "a", "debounce": 5}
        return [from_spec(TaskSpec.parse(fields))]

    send, updates = wq.store.enqueue.one_step, [prepared(n) for n in range(3)]
    ids = {send(each).ids[0] for each in (*updates, *updates[:2])}
    move_clock(server, 6)
    project.run("worker", TARGET, "--burst")
    ids.add(send(updates[1]).ids[0])

    assert (len(ids), started(project), project.count("scheduled")) == (1, [2], 0)


@pytest.mark.parametrize(
    "options", [{"id": "a"}, {"depends_on": ["a"]}, {"delay": 1}, {"unique": None}], ids=str
)
def test_what_debounce_cannot_go_with_is_refused_by_name(wq, options):
    with pytest.raises(InvalidInput, match=f"debounce .* {min(options)}"):
        wq.enqueue("job", **{"unique": "a", "debounce": 1, **options})


def test_a_unique_key_belongs_to_its_type(wq):
    ids = [wq.enqueue(task_type, unique="doc2").id for task_type in ("index", "mail", "index")]
    batch = wq.enqueue_many({"type": name, "unique": "doc2"} for name in ("a", "b", "a", "mail"))

    assert ids[0] == ids[2] != ids[1] == batch[3].id
    assert batch[0].id == batch[2].id != batch[1].id
