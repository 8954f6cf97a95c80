"""Keeping database connections fresh, on each thread that a task's queries may run on."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.db import Error, connections

from workqueue import CurrentTask, WorkQueue


class _QueryThread(ThreadPoolExecutor):
    """Where async handlers' queries run. `users` counts the attempts that have made one here."""

    def __init__(self) -> None:
        super().__init__(1, "django-queries")
        self.users = 0


class Connections:
    """It does around each task what Django does around a request, and checks before each use."""

    def __init__(self, wq: WorkQueue) -> None:
        self._wq = wq
        self._of_test: dict[str, Any] = {}
        self._threads: list[_QueryThread] = []
        self._lock = threading.Lock()
        wq.on_start(self._start)
        wq.on_start(self._set_up_loop)
        wq.middleware(self._around_task)
        wq.on_failure(lambda task, error: self.refresh())  # for the hooks that follow

    def refresh(self, *, may_close: bool = True) -> None:
        """For this thread's. Unless it `may_close` sound ones, they are only checked."""
        for alias, connection in self._of_test.items():
            connections[alias] = connection
        for connection in [] if self._of_test else connections.all(initialized_only=True):
            connection.health_check_done = False
            if may_close:
                connection.queries_log.clear()
                with suppress(Error):  # it is dropped all the same, and the work is done
                    connection.close_if_unusable_or_obsolete()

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
            self._of_test, self._threads = before, []

    def borrow_thread(self) -> _QueryThread:
        """A thread for each attempt would take a connection for each: 100, by default."""
        with self._lock:
            is_full = len(self._threads) >= self._wq.settings.concurrency
            if not is_full and all(thread.users for thread in self._threads):
                self._threads.append(_QueryThread())
            thread = min(self._threads, key=lambda each: each.users)
            thread.submit(self.refresh, may_close=not thread.users)
            thread.users += 1
        return thread

    def _give_back(self, thread: _QueryThread) -> None:
        with self._lock:
            thread.users -= 1
            if not thread.users:
                thread.submit(self.refresh)

    def _start(self) -> None:
        if not self._of_test:
            connections.close_all()
            # Or the first task after a database's restart would fail, on each thread.
            for database in connections.settings.values():
                database["CONN_HEALTH_CHECKS"] = True

    async def _set_up_loop(self) -> None:
        asyncio.get_running_loop().set_default_executor(_FreshThreads(self.refresh))

    def _around_task(self, _: CurrentTask) -> Iterator[None]:
        # By hand, since it is entered only with `async with`. Each attempt has its own context.
        context, executor = ThreadSensitiveContext(), _Borrower(self.borrow_thread)
        SyncToAsync.thread_sensitive_context.set(context)
        SyncToAsync.context_to_thread_executor[context] = executor
        self.refresh()
        try:
            yield
        finally:
            self.refresh()
            if executor.thread:
                self._give_back(executor.thread)


class _Borrower(Executor):
    """One attempt's, for sync_to_async. One that makes no query borrows no thread."""

    def __init__(self, borrow: Callable[[], _QueryThread]) -> None:
        self._borrow = borrow
        self.thread: _QueryThread | None = None

    def submit(self, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.thread = self.thread or self._borrow()
        return self.thread.submit(call, *args, **kwargs)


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
