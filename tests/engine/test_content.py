"""What tasks hold passes through unchanged, and acts on nothing."""

import base64
import json

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually

JUNK = {
    b"not json": "not valid JSON",
    b"": "is empty",
    b"[1, 2]": "must be a JSON object",
    b'{"type": "caf\xe9"}': "not UTF-8",
    b'{"payload": {}}': "type is required",
    b'{"type": 5}': "type must be",
    b'{"type": "job", "retries": "many"}': "retries must be",
    b'{"type": "job", "payload": []}': "payload must be",
    b'{"type": "job", "payload": {"x": NaN}}': "payload.x is NaN",
    b'{"type": "job", "depends_on": ["nobody"]}': "nobody",
    b'{"type": "job", "payload": ' + b'{"a":' * 5000 + b"1" + b"}" * 5001: "64 levels",
    b'{"type": "job", "payload": {"x": "' + b"x" * 1_100_000 + b'"}}': "1 MiB",
}
AWKWARD = {
    "z": 123456789012345678901234567890,
    "a": [],
    "m": {},
    "text": 'Grüße 東京 🎉 "quoted" \\ /',
    "nested": [{"b": [[]], "a": None}, 0.1, -9007199254740993, True],
}


def test_junk_fails_once_with_its_bytes_kept_and_the_queue_flows(project, wq, server):
    server.client.rpush("task_queue", *JUNK, b'\xef\xbb\xbf{"type": "job"}\r\n')
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)

    eventually(lambda: project.count("completed") == 1 and project.count("failed") == len(JUNK))

    assert [line[:7] for line in project.lines()] == [*["FAILURE"] * len(JUNK), "SUCCESS"]
    kept = {}
    for task in wq.admin.tasks(state="failed").tasks:
        encoded = task.payload.get("base64")
        kept[base64.b64decode(encoded) if encoded else task.payload["raw"].encode()] = task.error
    assert kept.keys() == JUNK.keys()
    assert all(cause in kept[entry] for entry, cause in JUNK.items())


def test_bare_tasks_keep_their_order_and_may_use_every_field(project, wq, server):
    def push(number, **fields):
        server.client.rpush("task_queue", json.dumps({"type": f"job{number}", **fields}))

    push(0, id="first")
    wq.enqueue("job1")
    push(2, delay=3600, id="later")
    push(3, unique="key")
    push(3, unique="key")
    push(5, depends_on=["later"], id="child")
    push(6, queue="elsewhere", id="moved")
    push(7)
    push(7)
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)

    eventually(lambda: project.count("completed") == 5)
    assert [start["type"] for start in starts(project)] == ["job0", "job1", "job3", "job7", "job7"]
    states = [wq.admin.get(name).state for name in ("first", "later", "child", "moved")]
    assert states == ["completed", "scheduled", "blocked", "pending"]
    assert server.client.llen("task_queue") == 0


@pytest.mark.slow
def test_workers_that_race_for_bare_tasks_run_each_once(project, server):
    for _ in range(3):
        project.worker(TARGET)
    entries = [json.dumps({"type": "job", "payload": {"n": n}}) for n in range(3000)]
    server.client.rpush("task_queue", *entries)

    eventually(lambda: project.count("completed") == 3000, 60)
    assert sorted(start["payload"]["n"] for start in starts(project)) == list(range(3000))


def test_a_copied_or_altered_entry_harms_no_task(project, wq, server):
    copied, altered = wq.enqueue("job", {"n": 1}), wq.enqueue("job", {"n": 2})
    first, second = server.client.lrange("task_queue", 0, -1)
    server.client.lset("task_queue", 1, second[:-5])
    server.client.rpush("task_queue", first)
    project.worker(TARGET)

    assert (copied.result(10)["payload"], altered.result(10)["payload"]) == ({"n": 1}, {"n": 2})
    eventually(lambda: project.count("completed") == 3)


@pytest.mark.slow
def test_a_payload_is_unchanged_through_enqueue_retry_recovery_and_look_up(project):
    payload = {**AWKWARD, "fail": 2, "until": "go"}
    producer, worker = project.producer(), project.worker(TARGET)
    body = {"type": "job", "payload": payload, "retries": 1, "metadata": AWKWARD}
    task_id = producer.http.post("/enqueue", json=body).json()["id"]
    eventually(lambda: starts(project))
    worker.kill()
    release(project)
    project.worker(TARGET)

    task = producer.http.get(f"/api/v1/tasks/{task_id}?wait=30").json()

    seen = [task["payload"], task["result"]["payload"], *(s["payload"] for s in starts(project))]
    assert [json.dumps(each) for each in seen] == [json.dumps(payload)] * 5
    assert json.dumps(task["metadata"]) == json.dumps(AWKWARD)
    assert json.dumps(payload, ensure_ascii=False) in project.lines()[-1]


def test_line_breaks_and_escapes_stay_inert_in_the_log_and_the_terminal(project, wq):
    nasty = "a\nSUCCESS: forged\r\x1b[2J\x9b31m\x7f\x85\u2028\u202e\x00z"
    worker = project.worker(TARGET)
    task = wq.enqueue(nasty, {nasty: nasty, "fail": 1, "error": nasty})

    assert project.wait_for_state(task, "failed").error == nasty
    (line,) = (project.folder / "logs.txt").read_bytes().decode().splitlines()
    assert line.isprintable()
    logged = line.partition(" Task payload: ")[2].partition(" Retries left")[0]
    assert json.loads(logged)[nasty] == nasty
    assert worker.output.replace("\n", "").isprintable()


def test_the_log_can_be_moved_rotated_sent_to_stdout_or_turned_off(project, wq):
    def run_one(**variables):
        worker = project.worker(TARGET, **variables)
        wq.enqueue("nothing").result(10)
        return worker

    moved = run_one(WORKQUEUE_LOG_FILE="moved.log")
    (project.folder / "moved.log").rename(project.folder / "moved.log.1")
    wq.enqueue("nothing").result(10)
    moved.stop()
    assert (len(project.lines("moved.log.1")), len(project.lines("moved.log"))) == (1, 1)

    run_one(WORKQUEUE_LOG_FILE="stdout").says("SUCCESS: Task type: nothing").stop()
    assert "SUCCESS" not in run_one(WORKQUEUE_LOG_FILE="off").output
    assert project.lines() == []


def test_many_refused_bare_tasks_are_dealt_with_together(project, server):
    chain = [{"type": "job", "id": f"t{n}", "depends_on": [f"t{n - 1}"]} for n in range(500)]
    server.client.rpush("task_queue", *map(json.dumps, chain))
    project.worker(TARGET)

    eventually(lambda: project.count("failed") == 500)
    assert server.client.info("commandstats")["cmdstat_lrange"]["calls"] < 1000
