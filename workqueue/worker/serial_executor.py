"""A thread for calls that may block for longer than the worker's loop can wait."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class SerialExecutor:
    """Runs them in order. The thread is a daemon, so a stuck call cannot hold up an exit."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self.thread.start()

    def add(self, call: Callable[[], None]) -> None:
        self._calls.put(call)

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            call()
