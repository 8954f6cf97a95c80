"""`async def` handlers on the event loop, each attempt in an asyncio task of its own."""

import asyncio
import time
from queue import Empty
from time import monotonic
from typing import Any

from workqueue.client.context import running_attempt
from workqueue.worker.pools.base import Pool

_CLEAN_UP_SECONDS = 1.0


class CoroutinePool(Pool):
    """Its sets of tasks, and the methods that use them, belong to the event loop's thread."""

    @property
    def needs_event_loop(self) -> bool:
        return True

    def start(self) -> None:
        self._loop = self._runtime.event_loop.loop
        self._tasks: set[asyncio.Task[None]] = set()
        self._canceled: set[asyncio.Task[None]] = set()  # asyncio itself keeps no task alive
        self._is_fill_due = False

    def dispatch(self) -> None:
        super().dispatch()
        self._loop.call_soon_threadsafe(self._fill)

    def close(self) -> None:
        deadline = monotonic() + _CLEAN_UP_SECONDS
        while self.stuck() and not self.is_blocked and monotonic() < deadline:
            time.sleep(0.01)

    def _change_runners(self, change: int) -> None:
        """A task is made for each attempt, as `size` allows."""

    def _interrupt(self, runner: Any) -> None:
        self._loop.call_soon_threadsafe(self._cancel, runner)

    def _cancel(self, task: asyncio.Task[None]) -> None:
        task.cancel()
        self._tasks.discard(task)
        self._canceled.add(task)
        task.add_done_callback(self._canceled.discard)
        self._fill()

    def _fill(self) -> None:
        self._is_fill_due = False
        if self.ready.qsize() > self.size - len(self._tasks):
            # One that a handler canceled before its first step has not removed itself.
            self._tasks = {task for task in self._tasks if not task.done()}
        for _ in range(min(self.ready.qsize(), self.size - len(self._tasks))):
            context = self._runtime.context.copy()
            self._tasks.add(asyncio.Task(self._run_next(), loop=self._loop, context=context))

    async def _run_next(self) -> None:
        """An attempt stays in the ready queue until it starts, so that it can be given back."""
        task: Any = asyncio.current_task(self._loop)
        try:
            attempt, started = self.ready.get_nowait(), monotonic()
            if started < attempt.claim.start_by and not attempt.canceled:
                attempt.started, self.running[attempt] = started, task
                running_attempt.set(attempt)
                await self._runtime.run_async(attempt)
                if self.running.pop(attempt, None) is None:
                    self._note_return(attempt)
                    return
                attempt.ended = monotonic()
                if attempt.failure and attempt.failure.pause_limit:
                    self._skip_ready()
            self._post(attempt)
        except Empty:
            pass
        finally:
            self._tasks.discard(task)
            if not self._is_fill_due:
                self._is_fill_due = True
                self._loop.call_soon(self._fill)
