"""arq: `max_jobs` 100; `poll_delay` 1 ms in place of 500, for results too; no logging; results
only where the row needs them; 50 calls in flight in bulk. Finished: gone from its sorted set.
"""

from typing import Any

from arq import Retry, Worker, create_pool
from arq.connections import RedisSettings
from arq.constants import default_queue_name

from bench.adapters import (
    DELAY,
    REDIS,
    REDIS_URL,
    RESULT_TIMEOUT_SECONDS,
    SCENARIO,
    AsyncAdapter,
    concurrency,
)
from bench.trial import handlers
from bench.trial.payloads import Data

SETTINGS = RedisSettings.from_dsn(REDIS_URL)
POLL_SECONDS = 0.5 if SCENARIO.measure == "recovery" else 0.001


async def job(context: object, data: Data) -> Data | None:
    try:
        return await handlers.run_async(data)
    except RuntimeError as error:
        raise Retry from error  # arq retries nothing else.


async def work() -> None:
    await Worker(
        [job],
        redis_settings=SETTINGS,
        max_jobs=concurrency(100),
        max_tries=max(5, SCENARIO.retries + 1),
        poll_delay=POLL_SECONDS,
        keep_result=3600 if SCENARIO.keeps_results else 0,
        log_results=False,
    ).async_run()


class ArqAdapter(AsyncAdapter):
    worker_arguments = ("bench.adapters.arq",)

    async def connect(self) -> None:
        self._pool = await create_pool(SETTINGS)

    async def enqueue(self, data: Data) -> Any:
        return await self._pool.enqueue_job("job", data, _defer_by=DELAY)

    async def call(self, data: Data) -> Any:
        handle = await self.enqueue(data)
        return await handle.result(RESULT_TIMEOUT_SECONDS, poll_delay=POLL_SECONDS)

    def finished(self) -> int:
        return SCENARIO.backlog - int(REDIS.zcard(default_queue_name))


ADAPTER = ArqAdapter()

if __name__ == "__main__":
    ADAPTER.run(work())
