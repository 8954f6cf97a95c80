"""No queue: the row's number of threads or coroutines, each calling the handler in a loop.
Finished: handled.
"""

import asyncio
import threading
from collections.abc import Sequence

from bench.adapters import SCENARIO, Adapter, concurrency
from bench.trial import handlers, tally
from bench.trial.payloads import Data


def work() -> None:
    while True:
        handlers.run({})


async def work_async() -> None:
    while True:
        await handlers.run_async({})


async def run_coroutines(count: int) -> None:
    await asyncio.gather(*(work_async() for _ in range(count)))


class NoQueueAdapter(Adapter):
    worker_arguments = ("bench.adapters.no_queue",)
    fills_in_bulk = True

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        """There is nowhere to put them."""

    def finished(self) -> int:
        return tally.successes()


ADAPTER = NoQueueAdapter()

if __name__ == "__main__":
    if SCENARIO.is_async:
        ADAPTER.run(run_coroutines(concurrency(1)))
    else:
        for _ in range(concurrency(1)):
            threading.Thread(target=work).start()
