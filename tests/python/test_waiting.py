"""Waiting for a result while the caller forks, closes or gives up, or Redis takes no writes."""

import asyncio
import gc
import multiprocessing
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.engine.jobs import TARGET
from tests.support.waiting import eventually
from workqueue import WorkQueue, WorkQueueError


def wait_briefly(handle):
    with suppress(TimeoutError):
        handle.result(0.01)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_another_threads_wait_can_wait_too(wq, server):
    task = wq.enqueue("job")
    for _ in range(10):
        client = WorkQueue(server.url)
        handle = client.handle(task.id)
        handle.get()
        child = multiprocessing.get_context("fork").Process(
            target=wait_briefly, args=(handle,), daemon=True
        )
        with ThreadPoolExecutor() as threads:
            threads.submit(wait_briefly, handle)
            child.start()
        child.join(20)
        child.kill()
        client.close()
        assert child.exitcode == 0


def test_closing_the_queue_ends_the_waits_on_it(wq, server):
    handle = wq.enqueue("job")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(handle.result, 30)
        eventually(lambda: server.client.exists("{task_queue}:watchers"))

        wq.close()

        with pytest.raises(WorkQueueError, match=f"closed during the wait for {handle.id}"):
            waiting.result()


def test_canceled_waits_leave_nothing_behind(wq):
    handle = wq.enqueue("job")

    async def give_up():
        for _ in range(100):
            waiting = asyncio.create_task(handle.aresult())
            await asyncio.sleep(0.0001)
            waiting.cancel()

    def unresolved():
        gc.collect()
        return sum(type(each) is Future and not each.done() for each in gc.get_objects())

    before = unresolved()
    asyncio.run(give_up())

    assert unresolved() <= before


def test_a_result_can_be_read_while_redis_takes_no_writes(project, wq, server):
    project.worker(TARGET)
    handle = wq.enqueue("job", {"n": 1})
    project.wait_for_state(handle, "completed")

    server.client.config_set("min-replicas-to-write", 1)

    assert handle.result(5)["payload"] == {"n": 1}
