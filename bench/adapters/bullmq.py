"""BullMQ: concurrency 50 unless the row names one; `addBulk` in bulk; results through
`QueueEvents`. Finished: in its `completed` set.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from bullmq import Job, Queue, QueueEvents, Worker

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

CONNECTION = {"connection": ROOMY_REDIS_URL}
OPTIONS = {"attempts": SCENARIO.retries + 1, "delay": (DELAY or 0) * 1000}


async def process(job: Job, token: str) -> Data | None:
    return await handlers.run_async(job.data)


async def work() -> None:
    worker = Worker(
        "jobs", process, {**CONNECTION, "concurrency": concurrency(50), "autorun": False}
    )
    await worker.run()


class BullMqAdapter(AsyncAdapter):
    worker_arguments = ("bench.adapters.bullmq",)

    async def connect(self) -> None:
        self._queue = Queue("jobs", CONNECTION)
        self._results: dict[str, asyncio.Future[Any]] = defaultdict(asyncio.Future)
        if SCENARIO.measure == "round_trip":
            self._events = QueueEvents("jobs", {**CONNECTION, "lastEventId": "0"})
            self._events.on("completed", self._on_completed)

    def _on_completed(self, event: dict[str, Any], *_: object) -> None:
        self._results[event["jobId"]].set_result(event["returnvalue"])

    async def enqueue(self, data: Data) -> Any:
        return await self._queue.add("job", data, dict(OPTIONS))

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        await self._queue.addBulk([{"name": "job", "data": data} for data in bulk])

    async def call(self, data: Data) -> Any:
        job = await self.enqueue(data)
        return await asyncio.wait_for(self._results[job.id], RESULT_TIMEOUT_SECONDS)

    def finished(self) -> int:
        return int(REDIS.zcard("bull:jobs:completed"))


ADAPTER = BullMqAdapter()

if __name__ == "__main__":
    ADAPTER.run(work())
