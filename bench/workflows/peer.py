"""DBOS, polling its queue every 10 ms, with a connection for each workflow that may run.

With the argument `fill` it fills the queue; without, it works until it is killed.
"""

import os
import sys
import threading

from dbos import DBOS

from bench.workflows.tally import CONCURRENCY, COUNT, IS_ASYNC, STEPS, note_end

DBOS(
    config={
        "name": "bench",
        "application_version": "1",
        "system_database_url": os.environ["BENCH_URL"],
        "sys_db_pool_size": CONCURRENCY,
        "log_level": "WARNING",
    }
)


@DBOS.step()
def step(number: int) -> int:
    return number


@DBOS.workflow()
def workflow(number: int) -> None:
    for _ in STEPS:
        number = step(number)
    note_end()


@DBOS.step()
async def async_step(number: int) -> int:
    return number


@DBOS.workflow()
async def async_workflow(number: int) -> None:
    for _ in STEPS:
        number = await async_step(number)
    note_end()


is_filling = sys.argv[1:] == ["fill"]
DBOS.listen_queues([] if is_filling else ["work"])
DBOS.launch()
queue = DBOS.register_queue("work", worker_concurrency=CONCURRENCY, polling_interval_sec=0.01)
if is_filling:
    for number in range(COUNT):
        queue.enqueue(async_workflow if IS_ASYNC else workflow, number)
    DBOS.destroy()
else:
    threading.Event().wait()
