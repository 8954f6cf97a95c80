"""SAQ: concurrency 20 unless the row names one; no logging; finished jobs kept only where the row
needs results, which are polled every 0.5 ms; 50 calls in flight in bulk.
Finished: gone from its `incomplete` set.
"""

import logging
import time
from typing import Any

from saq import Queue, Worker

from bench.adapters import (
    DELAY,
    REDIS,
    RESULT_TIMEOUT_SECONDS,
    ROOMY_REDIS_URL,
    SCENARIO,
    AsyncAdapter,
    concurrency,
)
from bench.trial import handlers
from bench.trial.payloads import Data

logging.disable(logging.ERROR)
queue = Queue.from_url(ROOMY_REDIS_URL)
OPTIONS = {
    # SAQ's `retries` counts attempts, and a job swept up after a crash needs a second one.
    "retries": max(2, SCENARIO.retries + 1),
    "ttl": 600 if SCENARIO.keeps_results else -1,
}


async def job(context: object, *, data: Data) -> Data | None:
    return await handlers.run_async(data)


async def work() -> None:
    await queue.connect()
    await Worker(queue, [job], concurrency=concurrency(20)).start()


class SaqAdapter(AsyncAdapter):
    worker_arguments = ("bench.adapters.saq",)

    async def connect(self) -> None:
        await queue.connect()
        # A worker's opening sweep can abort the jobs it is just taking. This one holds it off.
        await queue.sweep()

    async def enqueue(self, data: Data) -> Any:
        due = int(time.time()) + DELAY if DELAY else 0
        return await queue.enqueue("job", data=data, scheduled=due, **OPTIONS)

    async def call(self, data: Data) -> Any:
        return await queue.apply("job", RESULT_TIMEOUT_SECONDS, poll_interval=0.0005, data=data)

    def finished(self) -> int:
        return SCENARIO.backlog - int(REDIS.zcard(queue.namespace("incomplete")))


ADAPTER = SaqAdapter()

if __name__ == "__main__":
    ADAPTER.run(work())
