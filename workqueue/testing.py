"""A pytest fixture that runs the real engine on fakeredis (the extra `testing`).

def test_invoice(fake_queue):
    queue = fake_queue(wq)
    place_order(7)
    assert queue.enqueued("send_invoice")[0].payload == {"order_id": 7}
    queue.drain()
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from time import monotonic

import pytest

lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.validation import MAX_SECONDS
lazy from workqueue.model.views import TaskInfo
lazy from workqueue.store import fake_connector
lazy from workqueue.worker.fetch_requests import queue_weights
lazy from workqueue.worker.worker import Worker


class FakeQueue:
    """While entered, the applications share an empty Redis inside this process.

    It is the first one's handlers that drain() runs.
    """

    def __init__(self, app: WorkQueue, *others: WorkQueue) -> None:
        self._app, self._apps = app, (app, *others)

    def __enter__(self) -> FakeQueue:
        connect, self._entered = fake_connector(), ExitStack()
        for app in self._apps:
            app.connect_with(connect)
            self._entered.callback(app.connect_with, None)
            self._entered.enter_context(app.under_test())
            app.counters.reset({})
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    def enqueued(self, task_type: str | None = None) -> list[TaskInfo]:
        """The tasks that have not ended, oldest first."""
        return [task for task in self.tasks(task_type) if task.ended_at is None]

    def tasks(self, task_type: str | None = None, *, state: str | None = None) -> list[TaskInfo]:
        """All tasks, ended or not, oldest first."""
        found = self._app.admin.iter_tasks(type=task_type, state=state)
        return sorted(found, key=lambda task: (task.created_at, task.id))

    def advance(self, seconds: float) -> None:
        """Move the queue's clock on. What falls due or expires does so at the next drain()."""
        self._app.store.tasks.skip_time(by_ms=max(round(seconds * 1000), 0))

    def drain(self, timeout: float = 30) -> None:
        """Run tasks until none is left, skipping over delays, backoffs and rate limits."""
        deadline = monotonic() + timeout
        served: dict[str, int] = {}
        # A handler may enqueue to a queue that did not exist when its worker started.
        while (queues := self._queues()).keys() - served.keys():
            served = queues
            if not self._work(queues, deadline - monotonic()):
                left = sorted({task.type for task in self.enqueued()})
                raise TimeoutError(f"not drained after {timeout} s; left: {', '.join(left)}")

    def _queues(self) -> dict[str, int]:
        in_use = self._app.admin.queue_stats(with_ages=False)
        return {queue.name: 1 for queue in in_use} | queue_weights(self._app)

    def _work(self, queues: dict[str, int], timeout: float) -> bool:
        """False if the time ran out."""
        # The same handlers and the same Redis, but no logs.txt and no schedules firing.
        app = copy(self._app)
        app.registry = replace(app.registry, schedules={})
        app.store = self._app.store
        # Skipping a long delay must not age out what the test is about to look at.
        keep = {"keep_completed": MAX_SECONDS, "keep_failed": MAX_SECONDS}
        app.settings = app.settings.model_copy(update={"log_file": None, "queues": queues, **keep})
        worker = Worker(app, burst=True, on_drained=lambda: app.store.tasks.skip_time(list(queues)))
        timer = threading.Timer(timeout, worker.stop, kwargs={"at_once": True})
        timer.start()
        try:
            worker.run()
            return timer.is_alive()
        finally:
            timer.cancel()


@pytest.fixture
def fake_queue() -> Iterator[Callable[..., FakeQueue]]:
    """Call it with one or more WorkQueues, which then share a fake Redis until the test ends."""
    with ExitStack() as stack:
        yield lambda *apps: stack.enter_context(FakeQueue(*apps))
