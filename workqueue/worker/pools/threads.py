"""Handlers on daemon threads. A thread cannot be stopped, so an aborted one is replaced."""

import itertools
import threading
from collections.abc import Callable
from contextvars import copy_context
from time import monotonic
from typing import Any, cast

from workqueue.client.context import Attempt
from workqueue.worker.pools.base import Pool

_NO_MORE = cast(Attempt, None)
_numbers = itertools.count(1)


class ThreadPool(Pool):
    def start(self) -> None:
        for _ in range(self.size):
            self._add_thread()

    def close(self) -> None:
        for _ in range(self.size):
            self.ready.put(_NO_MORE)

    def _interrupt(self, runner: Any) -> None:
        if not self.is_stopping:
            self._add_thread()

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve, name=f"runner-{next(_numbers)}", daemon=True).start()

    def _serve(self) -> None:
        self._run_attempts(self.ready.get, self._runtime.run, runner=True)

    def _run_attempts(
        self, take: Callable[[], Attempt | None], run: Callable[[Attempt], None], runner: Any
    ) -> None:
        running, finished = self.running, self._finished
        while attempt := take():
            started = monotonic()
            if started < attempt.claim.start_by and not attempt.canceled:
                attempt.started = started
                running[attempt] = runner
                # Its own context, so that what one task sets does not reach the next.
                copy_context().run(run, attempt)
                if running.pop(attempt, None) is None:
                    self.stuck.discard(attempt)
                    return
                attempt.ended = monotonic()
            finished(attempt)
