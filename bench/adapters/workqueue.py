"""WorkQueue: default settings, `logs.txt` on, the worker's port off; `--concurrency` only where
the row names one. Finished: counted in its queue's `total_done`.
"""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

from bench.adapters import DELAY, REDIS, RESULT_TIMEOUT_SECONDS, SCENARIO, Adapter
from bench.processes import REPOSITORY
from bench.trial import handlers
from bench.trial.payloads import Data
from workqueue import WorkQueue

wq = WorkQueue()


def process_task(task_type: str, payload: Data) -> Data | None:
    return handlers.run(payload["data"])


def sync_job(data: Data) -> Data | None:
    return handlers.run(data)


async def async_job(data: Data) -> Data | None:
    return await handlers.run_async(data)


class WorkQueueAdapter(Adapter):
    fills_in_bulk = True

    def __init__(self) -> None:
        self.worker_arguments = ["workqueue", "worker", f"{__name__}:wq"]
        if SCENARIO.concurrency and SCENARIO.variant != "async":
            self.worker_arguments += ["--concurrency", str(SCENARIO.concurrency)]
        self.worker_environment = {"PORT_WORKER": "off"}
        if SCENARIO.child_processes:
            self.worker_environment["WORKQUEUE_CHILD_PROCESSES"] = str(SCENARIO.child_processes)

    def finished(self) -> int:
        fields = [f"total-completed:{queue}" for queue in SCENARIO.queues or ["default"]]
        return sum(int(count or 0) for count in REDIS.hmget("{task_queue}:meta", fields))

    def producer_command(self) -> list[str]:
        return [sys.executable, str(REPOSITORY / "producer.py")]


class ProcessTaskAdapter(WorkQueueAdapter):
    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        wq.enqueue_many([{"type": "job", "payload": {"data": data}} for data in bulk])


class RegisteredTaskAdapter(WorkQueueAdapter):
    def __init__(self, job: Any) -> None:
        super().__init__()
        options: dict[str, Any] = {"delay": DELAY} if DELAY else {}
        if SCENARIO.retries:
            options |= {"retries": SCENARIO.retries, "backoff": 0}
        self._job = job.options(**options) if options else job
        per_queue = [job.options(queue=queue, **options) for queue in SCENARIO.queues]
        self._each_queue_in_turn = itertools.cycle(per_queue or [self._job])

    async def enqueue(self, data: Data) -> Any:
        return self._job.enqueue(data=data)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        next(self._each_queue_in_turn).enqueue_many([{"data": data} for data in bulk])

    async def call(self, data: Data) -> Any:
        return self._job.enqueue(data=data).result(timeout=RESULT_TIMEOUT_SECONDS)


ADAPTER: Adapter
if SCENARIO.variant == "process_task":
    wq.fallback(process_task)
    ADAPTER = ProcessTaskAdapter()
else:
    function = async_job if SCENARIO.variant == "async" else sync_job
    register = wq.task(process=True) if SCENARIO.child_processes else wq.task
    ADAPTER = RegisteredTaskAdapter(register(function))
