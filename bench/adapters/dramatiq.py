"""Dramatiq: 1 process, 4 threads unless the row names a concurrency; a prefetch of 1,000 on
drains; on latency rows a worker timeout of 10 ms in place of 1,000, which shortens its polling; no
logging; results only where the row needs them. Finished: acknowledged and gone from Redis.
"""

import logging
from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from bench.adapters import (
    DELAY,
    REDIS,
    RESULT_TIMEOUT_SECONDS,
    ROOMY_REDIS_URL,
    SCENARIO,
    Adapter,
    concurrency,
)
from bench.trial import handlers
from bench.trial.payloads import Data

logging.disable(logging.ERROR)
broker = RedisBroker(url=ROOMY_REDIS_URL)
if SCENARIO.keeps_results:
    broker.add_middleware(Results(backend=RedisBackend(url=ROOMY_REDIS_URL), store_results=True))
dramatiq.set_broker(broker)


@dramatiq.actor(max_retries=SCENARIO.retries, min_backoff=1, max_backoff=1)
def job(data: Data) -> Data | None:
    return handlers.run(data)


class DramatiqAdapter(Adapter):
    worker_arguments = ("dramatiq", __name__, "--processes", "1", "--threads", str(concurrency(4)))

    def __init__(self) -> None:
        if SCENARIO.measure == "drain":
            self.worker_environment = {"dramatiq_queue_prefetch": "1000"}
        elif SCENARIO.measure != "recovery":
            self.worker_environment = {"dramatiq_worker_timeout": "10"}

    async def enqueue(self, data: Data) -> Any:
        return job.send_with_options(args=(data,), delay=DELAY and DELAY * 1000)

    async def call(self, data: Data) -> Any:
        return job.send(data).get_result(block=True, timeout=RESULT_TIMEOUT_SECONDS * 1000)

    def finished(self) -> int:
        held = REDIS.pipeline().hlen("dramatiq:default.msgs").hlen("dramatiq:default.DQ.msgs")
        return SCENARIO.backlog - int(sum(held.execute()))


ADAPTER = DramatiqAdapter()
