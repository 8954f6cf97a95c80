"""WorkQueue with its defaults, logs.txt included. Run as a program, it fills the queue."""

from bench.workflows.tally import CONCURRENCY, COUNT, IS_ASYNC, STEPS, note_end
from workqueue import WorkQueue, current_task

wq = WorkQueue(concurrency=CONCURRENCY, async_concurrency=CONCURRENCY)


def step(number: int) -> int:
    return number


def workflow(number: int) -> None:
    for name in STEPS:
        number = current_task().step(name, step, number)
    note_end()


async def async_step(number: int) -> int:
    return number


async def async_workflow(number: int) -> None:
    for name in STEPS:
        number = await current_task().astep(name, async_step, number)
    note_end()


wq.task(name="workflow")(async_workflow if IS_ASYNC else workflow)

if __name__ == "__main__":
    wq.enqueue_many({"type": "workflow", "payload": {"number": n}} for n in range(COUNT))
