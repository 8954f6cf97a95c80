"""Workflows, and handlers that wait for results, in each pool. Steps are noted in steps.txt."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from workqueue import WorkQueue, current_task

TARGET = f"{__name__}:wq"
wq = WorkQueue()


def work(name, until=None) -> int:
    with open("steps.txt", "a") as file:
        file.write(f"{name}\n")
    while until and not Path(until).exists():
        time.sleep(0.01)
    return os.getpid()


@wq.task
def double(n: int) -> int:
    return 2 * n


def flow(seconds: float = 0):
    task = current_task()
    task.step("first", work, "first")
    doubled = task.map("doubles", double, [{"n": 1}, {"n": 2}])
    task.sleep("nap", seconds)
    return doubled, task.receive("go"), task.attempt


async def async_flow(seconds: float = 0):
    task = current_task()
    await task.astep("first", work, "first")
    doubled = await task.amap("doubles", double, [{"n": 1}, {"n": 2}])
    await task.asleep("nap", seconds)
    return doubled, await task.areceive("go"), task.attempt


wq.task(name="thread", retries=0, timeout=5)(flow)
wq.task(name="async", retries=0, timeout=5)(async_flow)
wq.task(name="process", retries=0, timeout=5, process=True)(flow)
wq.task(name="async process", retries=0, timeout=5, process=True)(async_flow)


@wq.task(retries=0)
def gated():
    task = current_task()
    return [task.step("gated", work, "gated", "go"), task.step("after", work, "after")]


@wq.task(retries=0)
def long(steps: int, size: int = 0):
    task = current_task()
    total = sum(len(task.step(f"step-{n}", lambda: "x" * size)) for n in range(steps))
    task.sleep("so that it is all replayed", 0.01)
    return total


@wq.task(retries=0)
def wide(count: int, delay: float = 0):
    items = ({"n": n} for n in range(count))
    return sum(current_task().map("all", double.options(delay=delay), items))


def count_down(n: int, delay: float = 0):
    below = {"n": n - 1}
    return n and 1 + wq.enqueue(current_task().type, below, delay=delay).result()


async def async_count_down(n: int, delay: float = 0):
    if not n:
        return 0
    return 1 + await (await wq.aenqueue(current_task().type, {"n": n - 1}, delay=delay)).aresult()


def gather_on_threads():
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda n: double.enqueue(n).result(), [1, 2]))


wq.task(gather_on_threads)
wq.task(name="two at a time", max_running=2)(count_down)


@wq.task
async def blocking(child: str):
    return wq.enqueue(child, {"n": 0}).result()


wq.task(name="wait in thread", retries=0)(count_down)
wq.task(name="wait in async", retries=0)(async_count_down)
wq.task(name="wait in process", retries=0, process=True)(count_down)
wq.task(name="alone in thread", max_running=1)(count_down)
wq.task(name="alone in process", max_running=1, process=True)(count_down)
