"""Celery: `acks_late`; the solo pool, or threads with a prefetch multiplier of 100 where the row
names a concurrency; no gossip, mingle, heartbeat or logging; results only where the row needs
them; one held producer in bulk. Finished: handled, acknowledged and gone from Redis.
"""

from collections.abc import Sequence
from typing import Any

from celery import Celery

from bench.adapters import DELAY, REDIS, REDIS_URL, RESULT_TIMEOUT_SECONDS, SCENARIO, Adapter
from bench.trial import handlers, tally
from bench.trial.payloads import Data

app = Celery(broker=REDIS_URL, backend=REDIS_URL if SCENARIO.keeps_results else None)
app.conf.update(task_acks_late=True, task_ignore_result=not SCENARIO.keeps_results)
if SCENARIO.concurrency:
    app.conf.update(worker_concurrency=SCENARIO.concurrency, worker_prefetch_multiplier=100)


@app.task(autoretry_for=(RuntimeError,), max_retries=SCENARIO.retries, default_retry_delay=0)
def job(data: Data) -> Data | None:
    return handlers.run(data)


class CeleryAdapter(Adapter):
    worker_arguments = (
        *("celery", "--app", f"{__name__}:app", "worker", "--loglevel", "CRITICAL"),
        *("--pool", "threads" if SCENARIO.concurrency else "solo"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    )

    async def enqueue(self, data: Data) -> Any:
        return job.apply_async((data,), countdown=DELAY)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        with app.producer_or_acquire() as producer:
            for data in bulk:
                job.apply_async((data,), producer=producer)

    async def call(self, data: Data) -> Any:
        return job.delay(data).get(timeout=RESULT_TIMEOUT_SECONDS)

    def finished(self) -> int:
        held = sum(REDIS.pipeline().llen("celery").hlen("unacked").execute())
        return min(SCENARIO.backlog - held, tally.successes())


ADAPTER = CeleryAdapter()
