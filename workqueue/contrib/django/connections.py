"""Keeping database connections fresh, on each thread that a task's queries may run on."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.db import Error, connections

from workqueue import CurrentTask, WorkQueue
from workqueue.contrib.django.transactions import repair_test_transaction


class Connections:
    """It does around each task what Django does around a request, and checks before each use."""

    def __init__(self, wq: WorkQueue) -> None:
        self._of_test: dict[str, Any] = {}
        self._idle_threads: list[Executor] = []
        wq.on_start(self._start)
        wq.on_start(self._set_up_loop)
        wq.middleware(self._around_task)
        wq.on_failure(lambda task, error: self._refresh())  # for the hooks that follow

    @contextmanager
    def shared_with_handlers(self) -> Iterator[None]:
        """So that they see what a test has written and not committed."""
        before, self._of_test = self._of_test, {each.alias: each for each in connections.all()}
        for connection in self._of_test.values():
            connection.inc_thread_sharing()
        try:
            yield
        finally:
            for connection in self._of_test.values():
                connection.dec_thread_sharing()
            self._of_test, self._idle_threads = before, []

    def _refresh(self) -> None:
        """For this thread's."""
        if self._of_test:
            for alias, connection in self._of_test.items():
                connections[alias] = connection
            return
        for connection in connections.all(initialized_only=True):
            connection.queries_log.clear()
            with suppress(Error):  # it is dropped all the same, and the work is done
                connection.close_if_unusable_or_obsolete()

    def _start(self) -> None:
        if self._of_test:
            return
        for connection in connections.all():
            connection.close()
            # Or the first task after a database's restart would fail, on each thread.
            connection.settings_dict["CONN_HEALTH_CHECKS"] = True
            if (pool := getattr(connection, "pool", None)) and hasattr(pool, "check_connection"):
                pool._check = partial(_check_whole_pool, pool, pool._check or pool.check_connection)

    async def _set_up_loop(self) -> None:
        asyncio.get_running_loop().set_default_executor(_FreshThreads(self._refresh))

    def _around_task(self, _: CurrentTask) -> Iterator[None]:
        # By hand, since it is entered only with `async with`. Each attempt has its own context.
        context, executor = ThreadSensitiveContext(), _OwnThread(self._idle_threads, self._refresh)
        SyncToAsync.thread_sensitive_context.set(context)
        SyncToAsync.context_to_thread_executor[context] = executor
        self._between_tasks()
        try:
            yield
        finally:
            self._between_tasks()
            executor.give_back()

    def _between_tasks(self) -> None:
        self._refresh()
        for connection in self._of_test.values():
            repair_test_transaction(connection)


def _check_whole_pool(pool: Any, check: Callable[[Any], None], connection: Any) -> None:
    """psycopg's pool waits twice as long after each dead connection, and times out before 8."""
    try:
        check(connection)
    except Exception:
        pool.check()
        raise


class _OwnThread(Executor):
    """Where one attempt's sync_to_async calls run, as one request's do. Taken on first use."""

    def __init__(self, idle: list[Executor], refresh: Callable[[], None]) -> None:
        self._idle = idle
        self._refresh = refresh
        self._thread: Executor | None = None

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._thread is None:
            try:
                self._thread = self._idle.pop()
            except IndexError:
                self._thread = ThreadPoolExecutor(1, "django-queries")
            self._thread.submit(self._refresh)
        return self._thread.submit(call, *args, **kwargs)

    def give_back(self) -> None:
        """From the thread itself, so that one that is stuck in a call goes to no other task."""
        if thread := self._thread:
            thread.submit(self._refresh)
            thread.submit(self._idle.append, thread)


class _FreshThreads(ThreadPoolExecutor):
    """For asyncio.to_thread, and so for astep()."""

    def __init__(self, refresh: Callable[[], None]) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._refresh = refresh

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        def run() -> Any:
            self._refresh()
            try:
                return call(*args, **kwargs)
            finally:
                self._refresh()

        return super().submit(run)
