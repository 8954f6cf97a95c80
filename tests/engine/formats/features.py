"""An application that uses each feature of 0.1.0. It runs on that release and on this one."""

import os
import time
from pathlib import Path

from workqueue import SkipRetry, WorkQueue, current_task

wq = WorkQueue()


def run(name):
    """Notes the start. A task named running-* does not end before there is a file `go`."""
    task = current_task()
    with open("starts.txt", "a") as file:
        file.write(f"{name}\n")
    if name == "running-progress":
        task.progress(0.5, "half way")
    while name.startswith("running") and not Path("go").exists():
        time.sleep(0.01)
    if name.startswith("failed") and not Path("go").exists():
        raise SkipRetry("it went wrong")
    if name == "retry" and task.attempt == 1:
        raise RuntimeError("not yet")
    return None if name == "no-result" else [name, *task.parents]


@wq.task
def job(name: str):
    return run(name)


@wq.task(name="odd type: 100%")
def odd(name: str):
    return run(name)


@wq.task(max_running=1, key="tenant")
def export(name: str, tenant: int):
    return run(name)


@wq.task(rate_limit="1/h", limit="vendor")
def sms(name: str):
    return run(name)


@wq.task(limit="vendor")
def call(name: str):
    return run(name)


@wq.cron(every=3600, payload={"name": "running-tick"})
def tick(name: str):
    return run(name)


if "HAS_VIDEO" in os.environ:

    @wq.task
    def video(name: str):
        return run(name)
