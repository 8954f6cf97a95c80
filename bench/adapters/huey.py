"""Huey: 3 threads unless the row names a concurrency; no logging; results, with `notify_result`,
only where the row needs them. By default it records nothing and loses a task in a crash; it also
runs with `acks=True` where the reference must be crash-safe. Finished: handled and gone from Redis.
"""

import logging
from typing import Any

from huey import RedisHuey

from bench.adapters import (
    DELAY,
    REDIS,
    RESULT_TIMEOUT_SECONDS,
    ROOMY_REDIS_URL,
    SCENARIO,
    Adapter,
    concurrency,
)
from bench.trial import handlers, tally
from bench.trial.payloads import Data

logging.disable(logging.ERROR)
huey = RedisHuey(
    url=ROOMY_REDIS_URL,
    results=SCENARIO.keeps_results,
    notify_result=SCENARIO.measure == "round_trip",
    acks=SCENARIO.variant == "acks",
)


@huey.task(retries=SCENARIO.retries)
def job(data: Data) -> Data | None:
    return handlers.run(data)


class HueyAdapter(Adapter):
    worker_arguments = (
        *("huey.bin.huey_consumer", f"{__name__}.huey", "--quiet", "--no-periodic"),
        *("--workers", str(concurrency(3))),
    )

    async def enqueue(self, data: Data) -> Any:
        return job.schedule((data,), delay=DELAY) if DELAY else job(data)

    async def call(self, data: Data) -> Any:
        return job(data).get(blocking=True, timeout=RESULT_TIMEOUT_SECONDS)

    def finished(self) -> int:
        if SCENARIO.keeps_results:
            return int(REDIS.hlen(huey.storage.result_key))
        held = REDIS.pipeline().llen(huey.storage.queue_key).zcard(huey.storage.lease_key)
        return min(SCENARIO.backlog - int(sum(held.execute())), tally.successes())


ADAPTER = HueyAdapter()
