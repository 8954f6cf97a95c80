"""DBOS, on Postgres: its queue polled every 10 ms, a connection for each workflow that may run, no
logging. Finished: `SUCCESS` in its table.
"""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

from dbos import DBOS

from bench.adapters import POSTGRES_URL, SCENARIO, concurrency
from bench.adapters.on_postgres import PostgresAdapter
from bench.trial import handlers
from bench.trial.payloads import Data

DBOS(
    config={
        "name": "bench",
        "application_version": "1",
        "system_database_url": POSTGRES_URL,
        "sys_db_pool_size": concurrency(100),
        "log_level": "WARNING",
    }
)


@DBOS.step()
def step(number: int) -> int:
    return number


@DBOS.workflow()
def workflow(data: Data) -> None:
    for number in range(len(handlers.WORKFLOW_STEPS)):
        step(number)
    handlers.run(data)


@DBOS.step()
async def async_step(number: int) -> int:
    return number


@DBOS.workflow()
async def async_workflow(data: Data) -> None:
    for number in range(len(handlers.WORKFLOW_STEPS)):
        await async_step(number)
    await handlers.run_async(data)


def launch(*, as_worker: bool) -> Any:
    DBOS.listen_queues(["work"] if as_worker else [])
    DBOS.launch()
    return DBOS.register_queue(
        "work", worker_concurrency=concurrency(100), polling_interval_sec=0.01
    )


def fill(bulk: Sequence[Data]) -> None:
    queue = launch(as_worker=False)
    for data in bulk:
        queue.enqueue(async_workflow if SCENARIO.is_async else workflow, data)
    DBOS.destroy()


class DbosAdapter(PostgresAdapter):
    worker_arguments = ("bench.adapters.dbos",)

    def __init__(self) -> None:
        self._backlog: list[Data] = []

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        self._backlog += bulk
        if len(self._backlog) == SCENARIO.backlog:  # DBOS is launched only once in a process.
            await asyncio.to_thread(fill, self._backlog)

    def finished(self) -> int:
        return self.count("dbos.workflow_status WHERE status = 'SUCCESS'")


ADAPTER = DbosAdapter()

if __name__ == "__main__":
    launch(as_worker=True)
    threading.Event().wait()
