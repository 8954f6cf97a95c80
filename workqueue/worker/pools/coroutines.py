"""`async def` handlers on the event loop.

Making an asyncio task costs more than a short handler, so one runs handler after handler for as
long as they leave no mark on it.
"""

import asyncio
import time
from contextvars import Context, copy_context
from queue import Empty
from time import monotonic
from typing import Any

from workqueue.client.context import running_attempt
from workqueue.worker.pools.base import Pool

_MAX_TURN = 0.005
_CLEAN_UP_SECONDS = 1.0


class CoroutinePool(Pool):
    def start(self) -> None:
        self._loop = self._runtime.event_loop.loop
        self._runners: set[asyncio.Task[None]] = set()
        self._aborted: set[asyncio.Task[None]] = set()

    def dispatch(self) -> None:
        super().dispatch()
        self._loop.call_soon_threadsafe(self._add_runners, 1)

    def close(self) -> None:
        deadline = monotonic() + _CLEAN_UP_SECONDS
        while self.stuck and monotonic() < deadline:
            time.sleep(0.01)

    def _interrupt(self, runner: Any) -> None:
        self._loop.call_soon_threadsafe(self._cancel, runner)

    def _cancel(self, runner: asyncio.Task[None]) -> None:
        runner.cancel()
        self._aborted.add(runner)
        runner.add_done_callback(self._aborted.discard)
        self._runners.discard(runner)
        self._add_runners(1)

    def _add_runners(self, count: int) -> None:
        """Doubles while tasks stay in line, since one runner may get through them all."""
        count = min(count, self.ready.qsize(), self.size - len(self._runners))
        for _ in range(count):
            self._runners.add(self._loop.create_task(self._run_attempts(), context=Context()))
        if count > 0:
            self._loop.call_soon(self._add_runners, count * 2)

    async def _run_attempts(self) -> None:
        runner = asyncio.current_task()
        assert runner is not None
        take, running, run = self.ready.get_nowait, self.running, self._runtime.run_async
        turn_ends = monotonic() + _MAX_TURN
        try:
            while (started := monotonic()) < turn_ends:
                attempt = take()
                if started < attempt.claim.start_by and not attempt.canceled:
                    attempt.started = started
                    running[attempt] = runner
                    running_attempt.set(attempt)
                    await run(attempt)
                    if running.pop(attempt, None) is None:
                        self.stuck.discard(attempt)
                        return
                    attempt.ended = monotonic()
                self._finished(attempt)
                if len(copy_context()) > 1 or runner.cancelling():
                    return
        except Empty:
            pass
        finally:
            self._runners.discard(runner)
            self._add_runners(1)
