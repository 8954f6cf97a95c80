"""Taskiq: `RedisStreamBroker`; 1 worker, 100 async tasks; `--no-parse`; no logging; results, polled
every 0.5 ms, only where the row needs them; 50 calls in flight in bulk. Finished: handled and
acknowledged in the stream.
"""

from typing import Any

from taskiq import SimpleRetryMiddleware
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from bench.adapters import (
    REDIS,
    RESULT_TIMEOUT_SECONDS,
    ROOMY_REDIS_URL,
    SCENARIO,
    AsyncAdapter,
    concurrency,
    unsupported,
)
from bench.trial import handlers, tally
from bench.trial.payloads import Data

broker = RedisStreamBroker(ROOMY_REDIS_URL)
if SCENARIO.keeps_results:
    broker = broker.with_result_backend(RedisAsyncResultBackend(ROOMY_REDIS_URL))
if SCENARIO.retries:
    broker.add_middlewares(SimpleRetryMiddleware(SCENARIO.retries, default_retry_label=True))


@broker.task
async def job(data: Data) -> Data | None:
    return await handlers.run_async(data)


class TaskiqAdapter(AsyncAdapter):
    worker_arguments = (
        *("taskiq", "worker", f"{__name__}:broker", "--workers", "1", "--no-parse"),
        *("--max-async-tasks", str(concurrency(100)), "--log-level", "CRITICAL"),
    )

    async def connect(self) -> None:
        unsupported(SCENARIO.delayed, "delays need a separate scheduler process")
        await broker.startup()

    async def enqueue(self, data: Data) -> Any:
        return await job.kiq(data)

    async def call(self, data: Data) -> Any:
        handle = await job.kiq(data)
        result = await handle.wait_result(check_interval=0.0005, timeout=RESULT_TIMEOUT_SECONDS)
        return result.return_value

    def finished(self) -> int:
        [group] = REDIS.xinfo_groups(broker.queue_name)
        return min(int(group["entries-read"] or 0) - int(group["pending"]), tally.successes())


ADAPTER = TaskiqAdapter()
