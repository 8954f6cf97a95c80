"""Handlers that freeze their worker or block its event loop, and bystanders."""

import asyncio
import ctypes
import os
import time
from pathlib import Path
from unittest.mock import patch

from tests.engine.jobs import note, wq
from workqueue import current_task

TARGET = f"{__name__}:wq"


@wq.task(retries=0)
def keep_gil(seconds: float, times: int = 1):
    note("starts.txt", current_task())
    for _ in range(times):
        ctypes.PyDLL(None).usleep(int(seconds * 1e6))
    return os.getpid()


@wq.task(retries=0, timeout=1)
def compute_for_ever():
    while not current_task().canceled:
        sum(range(20_000_000))


@wq.task(retries=0)
async def block_loop():
    note("starts.txt", current_task())
    while not Path("unblock").exists():  # noqa: ASYNC240
        time.sleep(0.05)  # noqa: ASYNC251


@wq.task(retries=0)
async def nap(seconds: float = 0):
    note("starts.txt", current_task())
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
    return os.getpid()


@wq.task(retries=0)
def doze(seconds: float):
    note("starts.txt", current_task())
    for _ in range(10):
        time.sleep(seconds / 10)
    return os.getpid()


if hang := os.environ.get("HANGING_HOOK"):

    @wq.on_failure
    def page_someone(task, error):
        if task.payload.get(hang):
            time.sleep(3000)

    @wq.on_failure
    def write_down(task, error):
        note("told.txt", task)


@wq.task(retries=0)
def wrapped_nap(seconds: float):
    """As an `async def` behind a plain decorator is."""
    return nap(seconds)


if os.environ.get("ASYNC_HOOK"):

    @wq.on_failure
    async def write_down_slowly(task, error):
        await asyncio.sleep(0.1)
        note("told.txt", task)


@wq.task(retries=0)
async def block_again_and_again(seconds: float):
    while not Path("unblock").exists():  # noqa: ASYNC240
        time.sleep(seconds)  # noqa: ASYNC251
        await asyncio.sleep(0)


@wq.task(retries=0)
async def leave_a_thread():
    note("starts.txt", current_task())
    await asyncio.to_thread(time.sleep, 3000)


if os.environ.get("IMPATIENT_WATCHDOG"):
    patch("workqueue.worker.watchdog._LEAST_BEFORE_KILL", 0).start()
    patch("workqueue.worker.watchdog._KILL_AFTER_LEASES", 2).start()
