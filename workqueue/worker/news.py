"""The progress and log lines of running attempts, on their way to Redis."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic

from workqueue.client.context import Attempt
from workqueue.worker.acks import Acks

_PAUSE = 0.05
_MAX_UNSENT_LINES = 600  # more than a task keeps, however short they are


class NewsRelay:
    """It belongs to the worker's loop. Handlers add to it, perhaps in a tight loop of their own."""

    def __init__(self, acks: Acks, on_loop: Callable[[Callable[[], None]], None]) -> None:
        self._acks = acks
        self._on_loop = on_loop
        self._with_news: set[Attempt] = set()
        self._allowed_at = 0.0

    @property
    def due(self) -> float:
        return self._allowed_at if self._with_news else math.inf

    def add_progress(self, attempt: Attempt, progress: str) -> None:
        attempt.progress = progress
        self._post(attempt)

    def add_line(self, attempt: Attempt, line: str) -> None:
        if attempt.log_lines is None:
            attempt.log_lines = deque(maxlen=_MAX_UNSENT_LINES)
        attempt.log_lines.append(line)
        self._post(attempt)

    def pass_on(self, *, at_once: bool) -> None:
        if not self._with_news or not (at_once or monotonic() >= self._allowed_at):
            return
        self._allowed_at = monotonic() + _PAUSE
        # While Redis is away only each task's latest is kept.
        while self._with_news and len(self._acks.batches) <= 1:
            attempt = self._with_news.pop()
            attempt.is_news_posted = False  # before it is read, so that nothing later is missed
            self._acks.add_news(attempt)

    def _post(self, attempt: Attempt) -> None:
        if not attempt.is_news_posted:
            attempt.is_news_posted = True
            self._on_loop(partial(self._with_news.add, attempt))
