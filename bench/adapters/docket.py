"""Docket: concurrency 50 unless the row names one; a check interval of 5 ms in place of 250 on
drains; no logging; finished executions kept only where the row needs results; `add_many` in bulk.
Finished: handled and gone from its stream and its schedule.
"""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from docket import Docket, Retry, Worker

from bench.adapters import (
    DELAY,
    REDIS,
    RESULT_TIMEOUT_SECONDS,
    ROOMY_REDIS_URL,
    SCENARIO,
    AsyncAdapter,
    concurrency,
)
from bench.trial import handlers, tally
from bench.trial.payloads import Data

logging.disable(logging.ERROR)
docket = Docket(
    url=ROOMY_REDIS_URL, execution_ttl=timedelta(minutes=15 if SCENARIO.keeps_results else 0)
)
RETRY = Retry(attempts=SCENARIO.retries + 1) if SCENARIO.retries else None


async def job(data: Data, retry: Retry | None = RETRY) -> Data | None:
    return await handlers.run_async(data)


async def work() -> None:
    interval = timedelta(milliseconds=5 if SCENARIO.measure == "drain" else 250)
    await ADAPTER.connect()
    async with Worker(
        docket, concurrency=concurrency(50), minimum_check_interval=interval
    ) as worker:
        await worker.run_forever()


class DocketAdapter(AsyncAdapter):
    worker_arguments = ("bench.adapters.docket",)

    async def connect(self) -> None:
        await docket.__aenter__()  # Open for the life of the process.
        docket.register(job)

    async def enqueue(self, data: Data) -> Any:
        due = datetime.now(UTC) + timedelta(seconds=DELAY) if DELAY else None
        return await docket.add(job, when=due)(data)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        await docket.add_many(map(docket.call(job), bulk))

    async def call(self, data: Data) -> Any:
        execution = await self.enqueue(data)
        return await execution.get_result(timeout=timedelta(seconds=RESULT_TIMEOUT_SECONDS))

    def finished(self) -> int:
        held = sum(REDIS.pipeline().xlen(docket.stream_key).zcard(docket.queue_key).execute())
        return min(SCENARIO.backlog - held, tally.successes())


ADAPTER = DocketAdapter()

if __name__ == "__main__":
    ADAPTER.run(work())
