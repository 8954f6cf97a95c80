"""Saves what 0.1.0 stores for features.py, and what it says of that. Run it on that release:

mkdir ../old && git archive fd68486 | tar -xC ../old
PYTHONPATH=../old python tests/engine/formats/make_1.py
"""

import json
import lzma
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.engine.jobs import move_clock
from tests.engine.test_stored_formats import dump
from tests.support.project import Project
from tests.support.servers import RedisServer
from tests.support.waiting import eventually

HERE = Path(__file__).parent
HOUR = 3600
MANY = 700  # more than one step of a migration takes


def use_each_feature(project, server):
    wq, admin = project.wq, project.wq.admin

    def enqueue(name, state, task_type="job", tenant=None, **options):
        payload = {"name": name} | ({"tenant": tenant} if tenant else {})
        return project.wait_for_state(wq.enqueue(task_type, payload, **options), state).id

    def start_worker():
        return project.worker("features:wq", WORKQUEUE_CONCURRENCY=10)

    first = start_worker()
    crashed = enqueue("running-after-a-crash", "active")
    project.wait_for_lines(1, "starts.txt")
    first.kill()
    worker = start_worker()
    project.wait_for_lines(2, "starts.txt")
    assert admin.get(crashed).attempts[0].error == "its worker died"

    admin.schedules.put("yearly", {"cron": "@yearly", "tz": "Asia/Tokyo", "task": {"type": "job"}})
    # The first tick runs on, so the next is skipped.
    for field in ("last_run", "skips"):
        server.client.zadd("{task_queue}:ticks:code", {"tick": 1}, xx=True)
        eventually(lambda field=field: getattr(admin.schedules.get("tick"), field))

    enqueue("no-result", "completed")
    result = enqueue("result", "completed")
    deleted = enqueue("deleted", "completed")
    failed = enqueue("failed", "failed")
    enqueue("failed-too", "failed", "odd type: 100%", unique="free")
    enqueue("retry", "retry", backoff=HOUR)
    running = enqueue("running", "active")
    enqueue("running-progress", "active", unique="held", timeout=HOUR, metadata={"by": "me"})
    unwanted = enqueue("running-canceled", "active")
    admin.watch(running)

    enqueue("running-export", "active", "export", tenant=1)
    enqueue("export-1", "pending", "export", tenant=1)
    enqueue("export-2", "pending", "export", tenant=1)
    enqueue("export-high", "pending", "export", tenant=1, queue="high")
    enqueue("export-other", "completed", "export", tenant=2)
    enqueue("sms-1", "completed", "sms")
    enqueue("call", "pending", "call")
    enqueue("sms-2", "pending", "sms")

    enqueue("fan-in", "blocked", depends_on=[result, deleted, running, result])
    enqueue("after-failed", "blocked", depends_on=[failed])
    enqueue("blocked-and-delayed", "blocked", depends_on=[running], delay=HOUR)
    admin.delete(deleted)
    parent = enqueue("canceled", "scheduled", delay=HOUR)
    enqueue("orphan", "blocked", depends_on=[parent])
    admin.cancel(parent)
    enqueue("scheduled", "scheduled", delay=HOUR)

    server.client.rpush("task_queue", "not JSON", '{"type":"job","payload":{"name":"bare-done"}}')
    eventually(lambda: (project.count("completed"), project.count("failed")) == (5, 3))
    eventually(lambda: "running-progress" in project.lines("starts.txt"))
    eventually(lambda: any(task.progress for task in admin.tasks(state="active").tasks))
    frozen = project.worker("features:wq", HAS_VIDEO=1)
    frozen.signal(signal.SIGSTOP)
    video = enqueue("video", "pending", "video")
    eventually(lambda: server.client.zscore("{task_queue}:parked:default", video))
    frozen.kill()
    worker.kill()

    assert admin.cancel(unwanted).cancel_requested
    enqueue("pending", "pending")
    admin.cancel(enqueue("stale-entry", "pending"))
    enqueue("pending-odd", "pending", "odd type: 100%", id="own:id")
    admin.pause("low")
    enqueue("paused", "pending", queue="low")
    move_clock(server, 10)
    eventually(lambda: not admin.workers())
    server.client.rpush("task_queue", '{"type":"job","payload":{"name":"bare"}}')
    return {
        "tasks": admin.tasks().tasks,
        "groups": admin.failure_groups().groups,
        "schedules": admin.schedules.all(),
    }


def leave_a_backlog(project, server):
    wq, admin = project.wq, project.wq.admin

    def enqueue(name, task_type="job", count=MANY, options=lambda i: {}):
        tasks = (
            {"type": task_type, "payload": {"name": f"{name}-{i}"}, **options(i)}
            for i in range(count)
        )
        return [handle.id for handle in wq.enqueue_many(tasks)]

    worker = project.worker("features:wq")
    admin.limits.put("odd type: 100%", {"rate_limit": "1/h", "key": "name"})
    done = enqueue("done")
    enqueue("failed")
    for _ in range(2):
        enqueue("rated", "odd type: 100%")
    eventually(lambda: project.count("completed") == 2 * MANY)
    eventually(lambda: server.client.zcard("{task_queue}:parked:default") == MANY)
    worker.kill()

    admin.apply_to_ids("cancel", enqueue("canceled"))
    pending = enqueue("pending", count=5 * MANY)
    enqueue("own", options=lambda i: {"id": f"own-{i}", "unique": i, "queue": "high"})
    enqueue("scheduled", options=lambda i: {"delay": HOUR})
    enqueue("blocked", options=lambda i: {"depends_on": [done[i], pending[i]]})
    admin.apply_to_ids("delete", done[::2])
    wq.store.tasks._settle = lambda: None  # as if the caller died before it had linked them all
    enqueue("unlinked", options=lambda i: {"depends_on": [pending[i]]})
    assert server.client.exists("{task_queue}:settling")
    move_clock(server, 10)
    return {}


def save(scenario):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = RedisServer(folder).start()
        stack.callback(server.kill)
        project = stack.enter_context(closing(Project(folder, server.url)))
        (project.folder / "worker.py").unlink()
        shutil.copy(HERE / "features.py", project.folder)
        saved = scenario(project, server) | {
            "queues": project.wq.admin.queue_stats(),
            "saved_at": round(project.wq.admin.now().timestamp() * 1000),
            "commands": dump(server.client),
        }
        assert server.client.hget("{task_queue}:meta", "format") == b"1"
    text = json.dumps(saved, indent=1, default=lambda view: view.model_dump(mode="json"))
    for prefix in (f"{project.folder}/", f"{project.folder}/".replace("/", r"\\/")):
        text = text.replace(prefix, "")
    return text.encode()


if __name__ == "__main__":
    (HERE / "1-features.json").write_bytes(save(use_each_feature))
    (HERE / "1-backlog.json.xz").write_bytes(lzma.compress(save(leave_a_backlog)))
