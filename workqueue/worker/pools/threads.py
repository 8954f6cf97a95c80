"""Handlers on daemon threads. A thread cannot be stopped, so an aborted one is replaced."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from time import monotonic
from typing import Any

from workqueue.client.context import Attempt
from workqueue.worker.pools.base import NO_MORE, Pool
from workqueue.worker.thread_clock import ThreadClock


class ThreadPool(Pool):
    @property
    def needs_event_loop(self) -> bool:
        return self._runtime.has_async_middleware

    def start(self) -> None:
        self._change_runners(self._runners)

    def close(self) -> None:
        self._change_runners(-self._runners)

    def _change_runners(self, change: int) -> None:
        for _ in range(change):
            self._add_thread()
        for _ in range(-change):
            self.ready.put(NO_MORE)

    def _interrupt(self, runner: Any) -> None:
        if not self.is_stopping:
            self._add_thread()

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve_on_thread, name="runner", daemon=True).start()

    def _serve_on_thread(self) -> None:
        self.clocks.add(clock := ThreadClock())
        self._run_attempts(self.ready.get, self._runtime.run, runner=clock)
        self.clocks.discard(clock)

    def _run_attempts(
        self, take: Callable[[], Attempt | None], run: Callable[[Attempt], None], runner: Any
    ) -> None:
        running, post = self.running, self._post
        while attempt := take():
            started = monotonic()
            if started < attempt.claim.start_by and not attempt.canceled:
                attempt.started = started
                running[attempt] = runner
                # Its own context, so that what one task sets does not reach the next.
                copy_context().run(run, attempt)
                if running.pop(attempt, None) is None:
                    self._note_return(attempt)
                    return
                attempt.ended = monotonic()
                if attempt.failure and attempt.failure.pause_limit:
                    self._skip_ready()
            post(attempt)
