"""The application that the workers run."""

import asyncio
import time

from chaos.journal import journaled
from workqueue import WorkQueue, current_task

STARTS_PER_SECOND = 25
MAX_RUNNING_PER_TENANT = 2
RETRIES = 2

wq = WorkQueue()


def work(seconds: float = 0) -> str:
    with journaled() as run:
        time.sleep(seconds)
        return run


wq.task(name="sync")(work)
wq.task(name="process", process=True)(work)
wq.task(name="rated", rate_limit=f"{STARTS_PER_SECOND}/s")(work)


@wq.task(name="async")
async def work_async(seconds: float) -> str:
    with journaled() as run:
        await asyncio.sleep(seconds)
        return run


@wq.task(max_running=MAX_RUNNING_PER_TENANT, key="tenant")
def capped(tenant: int, seconds: float) -> str:
    return work(seconds)


@wq.task(retries=RETRIES, backoff=0.1)
def failing(for_good: bool) -> str:
    with journaled() as run:
        if for_good or current_task().retries:
            raise ValueError("failing as planned")
        return run
