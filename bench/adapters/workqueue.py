"""WorkQueue: default settings, `logs.txt` on, the worker's port off; a concurrency only where the
row names one. Finished: handled and counted in its queue's `total_done`.
"""

import itertools
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from bench.adapters import DELAY, REDIS, RESULT_TIMEOUT_SECONDS, SCENARIO, Adapter
from bench.adapters.workqueue_counts import completed
from bench.processes import REPOSITORY
from bench.trial import handlers
from bench.trial.payloads import Data
from workqueue import WorkQueue, current_task

KEYS = 1_000
KEYED_FEATURES: dict[str | None, dict[str, Any]] = {
    "keys": {"key": "tenant"},
    "max_running": {"key": "tenant", "max_running": 1},
    "ordered": {"key": "tenant", "ordered": True},
}

wq = WorkQueue()


def process_task(task_type: str, payload: Data) -> Data | None:
    return handlers.run(payload["data"])


def sync_job(data: Data) -> Data | None:
    return handlers.run(data)


async def async_job(data: Data) -> Data | None:
    return await handlers.run_async(data)


def keyed_job(tenant: str, data: Data) -> Data | None:
    return handlers.run(data)


def step(number: int) -> int:
    return number


def workflow(data: Data) -> None:
    for number, name in enumerate(handlers.WORKFLOW_STEPS):
        current_task().step(name, step, number)
    handlers.run(data)


async def async_step(number: int) -> int:
    return number


async def async_workflow(data: Data) -> None:
    for number, name in enumerate(handlers.WORKFLOW_STEPS):
        await current_task().astep(name, async_step, number)
    await handlers.run_async(data)


async def around(task: object) -> AsyncIterator[None]:
    yield


class WorkQueueAdapter(Adapter):
    fills_in_bulk = True

    def __init__(self) -> None:
        self.worker_arguments = ["workqueue", "worker", f"{__name__}:wq"]
        self.worker_environment = {"PORT_WORKER": "off"}
        if SCENARIO.concurrency:
            setting = "ASYNC_CONCURRENCY" if SCENARIO.is_async else "CONCURRENCY"
            self.worker_environment[f"WORKQUEUE_{setting}"] = str(SCENARIO.concurrency)
        if SCENARIO.child_processes:
            self.worker_environment["WORKQUEUE_CHILD_PROCESSES"] = str(SCENARIO.child_processes)

    def after_filling(self) -> None:
        self._listed = REDIS.llen("task_queue")

    def has_begun(self) -> bool:
        # Sorting tasks by key can begin before any handler is called.
        return super().has_begun() or (SCENARIO.whole and REDIS.llen("task_queue") < self._listed)

    def finished(self) -> int:
        return completed()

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

    async def aenqueue(self, data: Data) -> Any:
        return await self._job.aenqueue(data=data)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        next(self._each_queue_in_turn).enqueue_many([{"data": data} for data in bulk])

    async def call(self, data: Data) -> Any:
        return self._job.enqueue(data=data).result(timeout=RESULT_TIMEOUT_SECONDS)


class DistinctTasksAdapter(WorkQueueAdapter):
    """Each task has a key or options of its own."""

    def __init__(self, job: Any) -> None:
        super().__init__()
        self._type = job.name
        self._numbers = itertools.count()

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        wq.enqueue_many([self._task(next(self._numbers), data) for data in bulk])

    def _task(self, number: int, data: Data) -> Data:
        task = {"type": self._type, "payload": {"data": data}}
        match SCENARIO.feature:
            case "options":
                return task | {
                    "id": f"order-{number}",
                    "metadata": {"request": f"request-{number}"},
                    "backoff": 2 + number % 10,
                    "expires": 3600,
                }
            case "unique":
                return task | {"unique": f"order-{number}"}
        return task | {"payload": {"tenant": f"tenant-{number % KEYS}", "data": data}}


def _function() -> Callable[[Data], object]:
    if SCENARIO.handler == "workflow":
        return async_workflow if SCENARIO.is_async else workflow
    return async_job if SCENARIO.is_async else sync_job


def _adapter() -> Adapter:
    if SCENARIO.variant == "process_task":
        wq.fallback(process_task)
        return ProcessTaskAdapter()
    if SCENARIO.feature in KEYED_FEATURES:
        return DistinctTasksAdapter(wq.task(**KEYED_FEATURES[SCENARIO.feature])(keyed_job))
    if SCENARIO.feature in ("options", "unique"):
        return DistinctTasksAdapter(wq.task(sync_job))
    if SCENARIO.feature == "middleware":
        wq.middleware(around)
    in_children = SCENARIO.feature == "process" or SCENARIO.handler == "cpu"
    return RegisteredTaskAdapter(wq.task(process=in_children)(_function()))


ADAPTER = _adapter()
