"""What a released WorkQueue stored must open, whole, in every later release.

A saved data set is never changed. A new stored format adds one of its own:
SAVE_FORMAT=2 pytest tests/engine/test_stored_formats.py
"""

import json
import lzma
import os
import time
from pathlib import Path

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.project import ROOT
from tests.support.waiting import eventually

FORMATS = Path(__file__).parent / "formats"
PAYLOAD = {"big": 2**70, "list": [], "object": {}, "text": "Grüße"}
HOUR = 3600
STATES = {
    "completed": "completed",
    "failed": "failed",
    "canceled": "canceled",
    "retry": "retry",
    "active": "active",
    "scheduled": "scheduled",
    "blocked": "blocked",
    "pending": "pending",
    "held-back": "pending",
    "rated": "completed",
}


def make_a_task_in_every_state(project, wq, server):
    def enqueue(name, task_type="job", payload=(), **options):
        return wq.enqueue(task_type, {**PAYLOAD, **dict(payload)}, id=name, **options)

    worker = project.worker(TARGET)
    wq.admin.pause("low")
    wq.admin.limits.put("limited", {"rate_limit": "1/h", "key": "text"})
    wq.admin.schedules.put("nightly", {"every": 48 * HOUR, "task": {"type": "job"}})
    enqueue("completed", metadata={"by": "me"})
    enqueue("failed", payload={"fail": 2}, retries=1)
    enqueue("retry", payload={"fail": 1}, retries=3, backoff=HOUR)
    enqueue("active", payload={"until": "go"})
    enqueue("scheduled", delay=HOUR, unique="key")
    enqueue("canceled", queue="low").cancel()
    enqueue("pending", queue="low")
    enqueue("blocked", depends_on=["completed", "failed"])
    enqueue("rated", "limited").result(10)
    enqueue("held-back", "limited")
    for name, state in STATES.items():
        project.wait_for_state(name, state)
    eventually(lambda: "the limit limited" in str(wq.admin.get("held-back").waiting_for))
    worker.kill()
    server.client.rpush("{task_queue}:queue:low", '{"type": "job", "id": "bare"}')


def dump(client):
    read = {
        b"hash": lambda key: [part for pair in client.hgetall(key).items() for part in pair],
        b"list": lambda key: client.lrange(key, 0, -1),
        b"set": lambda key: sorted(client.smembers(key)),
        b"zset": lambda key: [
            part
            for member, score in client.zrange(key, 0, -1, withscores=True)
            for part in (b"%.0f" % score, member)
        ],
    }
    root = f"{ROOT}/".replace("/", "\\/")  # as tracebacks are stored
    write = {b"hash": "HSET", b"list": "RPUSH", b"set": "SADD", b"zset": "ZADD"}
    return [
        [write[kind], key.decode(), *(part.decode().replace(root, "") for part in read[kind](key))]
        for key in sorted(client.keys())
        for kind in [client.type(key)]
    ]


def check_every_task(project, wq, server):
    tasks = {task.id: task for task in wq.admin.tasks().tasks}
    assert {name: task.state for name, task in tasks.items()} == STATES | {"bare": "pending"}
    del tasks["bare"]
    assert all(task.payload.items() >= PAYLOAD.items() for task in tasks.values())
    assert tasks["completed"].result["payload"] == PAYLOAD
    assert tasks["completed"].metadata == {"by": "me"}
    assert [attempt.error for attempt in tasks["failed"].attempts] == ["it went wrong"] * 2
    assert (tasks["retry"].retries, tasks["blocked"].depends_on) == (2, ["completed", "failed"])
    assert wq.enqueue("job", unique="key").id == "scheduled"
    assert [schedule.name for schedule in wq.admin.schedules.all()] == ["nightly"]
    assert [group.count for group in wq.admin.failure_groups().groups] == [1]

    release(project)
    wq.admin.resume("low")
    wq.admin.limits.delete("limited")
    for name in ("failed", "canceled", "retry", "scheduled"):
        wq.admin.retry(name)
    project.worker(TARGET)
    eventually(lambda: project.count("completed") == len(STATES) + 1, 30, explain=project.outputs)
    assert wq.handle("blocked").result(0)["parents"][0]["payload"] == PAYLOAD
    assert "bare" in {start["id"] for start in starts(project)}


def test_what_this_release_stores_opens(project, wq, server):
    make_a_task_in_every_state(project, wq, server)
    if number := os.environ.get("SAVE_FORMAT"):
        saved = {"saved_at": round(time.time() * 1000), "commands": dump(server.client)}
        with (FORMATS / f"{number}.json").open("x") as file:
            json.dump(saved, file, indent=1)

    check_every_task(project, wq, server)


def restore(server, path):
    data = path.read_bytes()
    saved = json.loads(lzma.decompress(data) if path.suffix == ".xz" else data)
    for command in saved["commands"]:
        server.client.execute_command(*command)
    # The clock goes back to that day, or retention would have emptied the history.
    offset = saved["saved_at"] - round(time.time() * 1000)
    server.client.hset("{task_queue}:meta", "clock_offset", offset)
    return saved


@pytest.mark.parametrize("path", sorted(FORMATS.glob("?.json")), ids=lambda path: path.stem)
def test_what_each_release_stored_opens(project, wq, server, path):
    restore(server, path)

    check_every_task(project, wq, server)
