"""Handlers that run long, and leave files in the worker's folder to show what they are doing."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from workqueue import WorkQueue, current_task

wq = WorkQueue()


def mark(event, detail=""):
    task = current_task()
    with Path("events").open("a") as events:
        events.write(f"{task.id} {event} {detail}\n")


def _is_held():
    return current_task().attempt == 1 and not Path("go").exists()


def _hold():
    mark("started", os.getpid())
    while _is_held():
        time.sleep(0.01)
    return current_task().attempt


async def _hold_async():
    mark("started", os.getpid())
    try:
        while _is_held():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        mark("interrupted")
        raise
    return current_task().attempt


# The first attempt lasts until the file `go` exists. Any later one returns at once.
holds = {
    "thread": wq.task(name="hold_thread", backoff=0)(_hold),
    "async": wq.task(name="hold_async", backoff=0)(_hold_async),
    "process": wq.task(name="hold_process", backoff=0, process=True)(_hold),
}


def _pid():
    return os.getpid()


async def _pid_async():
    return os.getpid()


pids = {
    "thread": wq.task(name="pid_thread")(_pid),
    "async": wq.task(name="pid_async")(_pid_async),
    "process": wq.task(name="pid_process", process=True)(_pid),
}


@wq.task(backoff=0)
def watch_canceled():
    task = current_task()
    if task.attempt == 1:
        mark("started")
        while not task.canceled:
            time.sleep(0.01)
        mark("noticed")
    return task.attempt


def _checkpoint():
    mark("started")
    while not current_task().stopping:
        time.sleep(0.01)
    return "saved"


checkpoints = [
    wq.task(name="checkpoint_thread")(_checkpoint),
    wq.task(name="checkpoint_process", process=True)(_checkpoint),
]


@wq.task(process=True, backoff=0)
def segfault(after_forking: bool = False):
    if current_task().attempt == 1:
        if after_forking and os.fork() == 0:
            time.sleep(60)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGSEGV)
    return "survived"


@wq.task(process=True)
def run_a_program():
    program = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    mark("started", program.pid)
    program.wait()


def _hold_the_gil(seconds: int):
    mark("started", os.getpid())
    ctypes.PyDLL(None).sleep(seconds)


hold_the_gil = wq.task(name="hold_the_gil")(_hold_the_gil)
hold_the_childs_gil = wq.task(name="hold_the_childs_gil", process=True)(_hold_the_gil)
