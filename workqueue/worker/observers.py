"""Telling OpenTelemetry and Sentry about each attempt, if the application uses them."""

import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from workqueue.client.context import Attempt
from workqueue.client.current import CurrentTask
from workqueue.worker.spans import Spans, has_tracer

_SENTRY = "workqueue.contrib.sentry"

# It surrounds an attempt, and gives what to call once that has ended.
type Observer = Callable[[Attempt], AbstractContextManager[Callable[[], None]]]


class Observers:
    """It is false if there are none."""

    def __init__(self) -> None:
        self._all: list[Observer] = [Spans().around] if has_tracer() else []
        self._sentry: Any = "sentry_sdk" in sys.modules and pkgutil.resolve_name(_SENTRY)
        if self._sentry:
            self._all.append(self._in_sentry_scope)

    def __bool__(self) -> bool:
        return bool(self._all)

    @contextmanager
    def around(self, attempt: Attempt) -> Iterator[None]:
        """They hear of its end when it comes, even if the handler runs on."""
        with ExitStack() as stack:
            ends = [stack.enter_context(observer(attempt)) for observer in self._all]
            once = threading.Lock()

            def end() -> None:
                if once.acquire(blocking=False):
                    for each in ends:
                        each()

            attempt.on_abort += (end,)
            yield
            end()
            attempt.on_abort = ()  # the two refer to each other

    def add_lost(self, attempt: Attempt) -> None:
        """For one whose process has died, and so has told them nothing."""
        with self.around(attempt):
            pass

    def flush(self) -> None:
        if self._sentry:
            self._sentry.flush()

    @contextmanager
    def _in_sentry_scope(self, attempt: Attempt) -> Iterator[Callable[[], None]]:
        def end() -> None:
            if (failure := attempt.failure) and not (failure.is_deliberate or failure.is_cancel):
                report(failure.as_exception())

        with self._sentry.task_scope(CurrentTask(attempt)) as report:
            yield end
