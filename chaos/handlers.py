"""The application that the workers run. CHAOS_CODE says which types and version this one has."""

import asyncio
import ctypes
import logging
import os
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from chaos.journal import journaled
from chaos.workload import CHILDREN, STEPS, VOTES
from workqueue import Limit, WorkQueue, current_task

STARTS_PER_SECOND = 25
MAX_RUNNING_PER_TENANT = 2
RETRIES = 2
PLANNED_ERROR = "failing as planned"
CODE_VARIABLE = "CHAOS_CODE"
# Shorter than the stalls, and with no retry to hide it if one is charged to the wrong task.
_TIMEOUT = 4

wq = WorkQueue(task_logs=True)
_code = os.environ.get(CODE_VARIABLE, "video new").split()


def work(seconds: float = 0) -> str:
    with journaled() as run:
        time.sleep(seconds)
        return run


wq.task(name="sync", timeout=_TIMEOUT, retries=0)(work)
wq.task(name="process", process=True)(work)
wq.task(name="rated", rate_limit=f"{STARTS_PER_SECOND}/s")(work)


@wq.task(name="async", timeout=_TIMEOUT, retries=0)
async def work_async(seconds: float) -> str:
    with journaled() as run:
        await asyncio.sleep(seconds)
        return run


wq.task(name="perishable", rate_limit="10/s")(work)


@wq.task(max_running=MAX_RUNNING_PER_TENANT, key="tenant", limit=[Limit("all", max_running=5)])
def capped(tenant: int, seconds: float) -> str:
    return work(seconds)


@wq.task(key="account", ordered=True, retries=RETRIES, backoff=0.05)
def in_order(account: int, fails_once: bool) -> str:
    with journaled() as run:
        time.sleep(0.005)
        if fails_once and current_task().retries == RETRIES:
            raise ValueError(PLANNED_ERROR)
        return run


@wq.task
def save(document: int, version: int) -> str:
    with journaled((document, version)) as run:
        time.sleep(0.05)
        return run


@wq.task(retries=RETRIES, backoff=0.1)
def failing(for_good: bool) -> str:
    with journaled() as run:
        logging.getLogger(__name__).info("This line must not outlive its task")
        if for_good or current_task().retries:
            raise ValueError(PLANNED_ERROR)
        return run


def _note(subject: str, value: object, task_id: str | None = None) -> None:
    with journaled(under=f"{task_id or current_task().id}/{subject}", value=str(value)):
        pass


def _step(name: str) -> str:
    with journaled(under=f"{current_task().id}/{name}") as run:
        time.sleep(0.01)
        return run


@wq.task
def child(parent: str, index: int) -> str:
    _note(f"child {index}", current_task().id, parent)
    return current_task().id


def _children() -> list[dict[str, Any]]:
    return [{"parent": current_task().id, "index": index} for index in range(CHILDREN)]


def flow() -> str:
    task, (first, last) = current_task(), STEPS
    _note(f"got {first}", task.step(first, _step, first))
    _note("got children", task.map("children", child, _children()))
    votes, one_more = [task.receive("vote") for _ in VOTES], None
    with suppress(TimeoutError):
        one_more = task.receive("vote", timeout=0.1)
    _note("votes", [*votes, one_more])
    _note(f"got {last}", task.step(last, _step, last))
    task.sleep("nap", 0.05)
    return work()


wq.task(flow)
wq.task(name="process_flow", process=True)(flow)


@wq.task
async def async_flow() -> str:
    task = current_task()

    async def noted(subject: str, call: Awaitable[object]) -> None:
        _note(subject, await call)

    async def listen() -> list[object]:
        votes, one_more = [await task.areceive("vote") for _ in VOTES], None
        with suppress(TimeoutError):
            one_more = await task.areceive("vote", timeout=0.1)
        return [*votes, one_more]

    await asyncio.gather(
        *(noted(f"got {name}", task.astep(name, _step, name)) for name in STEPS),
        noted("got children", task.amap("children", child, _children())),
        noted("votes", listen()),
        task.asleep("nap", 0.05),
    )
    return work()


@wq.task(retries=0)
def keep_gil(seconds: int) -> str:
    with journaled() as run:
        ctypes.PyDLL(None).sleep(seconds)
        return run


@wq.task(timeout=2, retries=0)
async def block_loop() -> None:
    with journaled():
        time.sleep(3000)  # noqa: ASYNC251


def _old_price(amount: int) -> str:
    return work()


def _new_price(amount: int, currency: str = "USD") -> str:
    return work()


def _refuse(task_type: str, _: object) -> None:
    raise ValueError(f"unsupported task type: {task_type}")


wq.task(name="priced", retries=30, backoff=0.01)(_new_price if "new" in _code else _old_price)
if "video" in _code:
    wq.task(name="video")(work)
if "fallback" in _code:
    wq.fallback(_refuse)
