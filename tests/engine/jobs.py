"""The handlers that the engine's tests run. Each start is noted in starts.txt."""

import json
import os
import signal
import time
from pathlib import Path

from workqueue import WorkQueue, current_task

TARGET = f"{__name__}:wq"
wq = WorkQueue()

if skew := float(os.environ.get("CLOCK_SKEW", 0)):
    _true_time, _true_time_ns = time.time, time.time_ns
    time.time = lambda: _true_time() + skew
    time.time_ns = lambda: _true_time_ns() + int(skew * 1e9)


def note(file_name, task, **more):
    line = {"id": task.id, "type": task.type, "pid": os.getpid(), "at": time.time() - skew, **more}
    with open(file_name, "a") as file:
        file.write(json.dumps({**line, "payload": task.payload}) + "\n")


@wq.fallback
def process_task(task_type, payload):
    """`until`: wait for this file. `fail`: fail this many attempts. `kill`: kill the worker."""
    task = current_task()
    note("starts.txt", task)
    while "until" in payload and not Path(payload["until"]).exists() and not task.canceled:
        time.sleep(0.01)
    time.sleep(payload.get("sleep", 0))
    if payload.get("kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    note("ends.txt", task, canceled=task.canceled)
    if task.attempt <= payload.get("fail", 0):
        raise RuntimeError(payload.get("error", "it went wrong"))
    return {"pid": os.getpid(), "payload": payload, "parents": task.parents}


@wq.task
def nothing():
    pass


def starts(project, task=None, name="starts.txt"):
    noted = map(json.loads, project.lines(name))
    return [start for start in noted if task is None or start["id"] == task.id]


def release(project, name="go"):
    (project.folder / name).touch()


def move_clock(server, seconds):
    """Time passes for the namespace, the way the test fixture makes it pass."""
    server.client.hincrby("{task_queue}:meta", "clock_offset", round(seconds * 1000))
