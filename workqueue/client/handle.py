"""A reference to an enqueued task."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from workqueue.admin import Admin
from workqueue.client.context import note_wait
from workqueue.errors import TaskCanceled, TaskFailed, TaskNotFound
from workqueue.model.fields import TaskReference
from workqueue.model.views import TaskInfo
from workqueue.store import News, load_result


class TaskHandle[R](TaskReference):
    __slots__ = ("_admin", "_read_result")

    def __init__(
        self, admin: Admin, task_id: str, read_result: Callable[[bytes], Any] = load_result
    ) -> None:
        self.id = task_id
        self._admin = admin
        self._read_result = read_result

    def __repr__(self) -> str:
        return f"<TaskHandle {self.id}>"

    def when_queued(self, callback: Callable[[], object]) -> None:
        """Call it now; or, if the task waits for a transaction, once that has committed."""
        callback()

    def get(self) -> TaskInfo:
        return self._admin.get(self.id)

    def cancel(self) -> TaskInfo:
        """Raises Conflict if the task has ended."""
        return self._admin.cancel(self.id)

    def signal(self, name: str, value: Any = None, *, id: str | None = None) -> None:
        """For its receive(). An `id` makes a resend harmless. Raises Conflict if it has ended."""
        self._admin.signal(self.id, name, value, id=id)

    def result(self, timeout: float | None = None) -> R:
        """Wait for the task's result. Raises TaskFailed, or TimeoutError after `timeout` s."""
        future = self._admin.watch(self.id)
        try:
            note_wait(self.id, future)
            news = future.result(timeout)
        except TimeoutError:
            raise self._still_going(timeout) from None
        finally:
            future.cancel()
        return self._outcome(news)

    async def aget(self) -> TaskInfo:
        return await asyncio.to_thread(self.get)

    async def acancel(self) -> TaskInfo:
        return await asyncio.to_thread(self.cancel)

    async def asignal(self, name: str, value: Any = None, *, id: str | None = None) -> None:
        await asyncio.to_thread(self.signal, name, value, id=id)

    async def aresult(self, timeout: float | None = None) -> R:  # noqa: ASYNC109
        future: Future[News] = Future()
        try:
            await asyncio.to_thread(self._admin.watch, self.id, future)
            if not future.done():
                note_wait(self.id, future)
                await asyncio.wait_for(asyncio.wrap_future(future), timeout)
        except TimeoutError:
            raise self._still_going(timeout) from None
        finally:
            future.cancel()
        news = future.result()
        if news.word == "completed":
            return self._outcome(news)
        return await asyncio.to_thread(self._outcome, news)

    def _still_going(self, timeout: float | None) -> TimeoutError:
        return TimeoutError(f"task {self.id} has not ended after {timeout} s")

    def _outcome(self, news: News) -> R:
        if news.word == "completed":
            result: R = self._read_result(news.result)
            return result
        if news.word == "deleted":
            raise TaskNotFound(self.id)
        task = self.get()
        if news.word == "canceled":
            raise TaskCanceled(task.error or "canceled")
        for attempt in reversed(task.attempts):
            if attempt.error is not None:
                raise TaskFailed(attempt.error, attempt.traceback)
        raise TaskFailed(task.error or "failed")
