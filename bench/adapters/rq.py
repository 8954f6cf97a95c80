"""RQ: `SimpleWorker`, which does not fork and runs one task at a time; quiet; results only where
the row needs them; its scheduler for delayed tasks; `enqueue_many` in bulk. Finished: handled and
counted in the worker's `successful_job_count`.
"""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rq import Queue, Retry

from bench.adapters import (
    DELAY,
    REDIS,
    REDIS_URL,
    RESULT_TIMEOUT_SECONDS,
    SCENARIO,
    Adapter,
    unsupported,
)
from bench.trial import handlers
from bench.trial.payloads import Data

queue = Queue(connection=REDIS)
OPTIONS = {
    "result_ttl": 500 if SCENARIO.keeps_results else 0,
    "retry": Retry(SCENARIO.retries) if SCENARIO.retries else None,
    "description": "job",  # The default is made from the arguments, at a cost.
}
if SCENARIO.measure == "recovery":
    OPTIONS["retry"] = Retry(1)  # An abandoned job runs again only if it has a retry left.


class RqAdapter(Adapter):
    worker_arguments = (
        *("rq.cli", "worker", "--url", REDIS_URL, "--worker-class", "rq.SimpleWorker"),
        *("--logging_level", "CRITICAL", *(["--with-scheduler"] if DELAY else [])),
    )

    async def connect(self) -> None:
        unsupported(SCENARIO.measure == "mixed", "one task at a time per process")

    async def enqueue(self, data: Data) -> Any:
        if DELAY:
            return queue.enqueue_in(timedelta(seconds=DELAY), handlers.run, data, **OPTIONS)
        return queue.enqueue(handlers.run, data, **OPTIONS)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        queue.enqueue_many([Queue.prepare_data(handlers.run, (data,), **OPTIONS) for data in bulk])

    async def call(self, data: Data) -> Any:
        job = await self.enqueue(data)
        return job.latest_result(timeout=RESULT_TIMEOUT_SECONDS).return_value

    def finished(self) -> int:
        workers = REDIS.smembers("rq:workers")
        return sum(int(REDIS.hget(worker, "successful_job_count") or 0) for worker in workers)


ADAPTER = RqAdapter()
