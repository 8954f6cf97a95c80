"""The one event loop of a process, on a thread of its own, started when first needed."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, cast

from workqueue.client.context import Attempt, running_attempt
from workqueue.worker.thread_clock import ThreadClock

_ANSWER_SECONDS = 1.0


# Each is a value or an error, on its way from the loop to the thread that waits for it.
type Outcomes = SimpleQueue[tuple[Any, BaseException | None]]


def _next_of(outcomes: Outcomes) -> Any:
    """Meanwhile, this thread's attempt is marked as one that a blocked loop holds up."""
    if attempt := running_attempt.get(None):
        attempt.waits_for_event_loop = True
    value, error = outcomes.get()
    if attempt:
        attempt.waits_for_event_loop = False
    if error is not None:
        raise error
    return value


class EventLoop:
    """Once it `is_given_up` as blocked, a call that would wait for it fails at once."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._starting = threading.Lock()
        self._tasks: set[object] = set()  # asyncio itself keeps no task alive
        self.thread: threading.Thread | None = None
        self.clock: ThreadClock | None = None
        self.is_given_up = False

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                self.thread = threading.Thread(
                    target=self._serve, args=(loop,), name="event-loop", daemon=True
                )
                self.thread.start()
            return self._loop

    def running_attempt(self) -> Attempt | None:
        """The one whose code is on the loop at this moment."""
        loop = self._loop
        task = asyncio.current_task(loop) if loop else None
        return task.get_context().get(running_attempt) if task else None

    def is_blocked_by(self, attempt: Attempt) -> bool:
        if self.running_attempt() is not attempt:
            return False
        answered = threading.Event()
        self.call_soon(answered.set)
        return not answered.wait(_ANSWER_SECONDS)

    def call_soon(self, call: Callable[[], None]) -> None:
        if loop := self._loop:
            with suppress(RuntimeError):  # it has just been closed
                loop.call_soon_threadsafe(call)

    def run[T](self, awaitable: Awaitable[T]) -> T:
        """Wait, on another thread, for something that runs on the loop."""
        outcomes: Outcomes = SimpleQueue()
        self._start(awaitable, outcomes)
        return cast(T, _next_of(outcomes))

    def call(self, hook: Callable[..., Any], *args: Any) -> Any:
        """Call a function that may be sync or async."""
        returned = hook(*args)
        return self.run(returned) if inspect.isawaitable(returned) else returned

    @contextmanager
    def entered(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[None]:
        """One asyncio task enters and leaves it, and this thread sees the variables it sets."""
        outcomes: Outcomes = SimpleQueue()
        raised: asyncio.Future[BaseException | None] = self.loop.create_future()

        async def hold() -> None:
            async with manager:
                outcomes.put((copy_context(), None))
                if (error := await raised) is not None:
                    raise error

        def leave(error: BaseException | None) -> None:
            if not raised.cancelled():
                raised.set_result(error)

        self._start(hold(), outcomes)
        for variable, value in _next_of(outcomes).items():
            variable.set(value)
        try:
            yield
        except BaseException as error:
            self.call_soon(partial(leave, error))
        else:
            self.call_soon(partial(leave, None))
        _next_of(outcomes)

    def close(self) -> None:
        loop, self._loop = self._loop, None
        if loop:
            with suppress(RuntimeError):  # its thread has closed it already
                loop.call_soon_threadsafe(loop.stop)

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        self.clock = ThreadClock()
        # A handler that stops the loop, or lets one of these out, must not stop all the others.
        while self._loop is loop:
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        loop.close()

    def _start(self, awaitable: Awaitable[Any], outcomes: Outcomes) -> None:
        """Not by run_coroutine_threadsafe, which swaps some errors for ones with no traceback."""
        if self.is_given_up:
            raise TimeoutError("the event loop is blocked")

        async def resolve() -> None:
            self._tasks.add(task := asyncio.current_task())
            try:
                outcomes.put((await awaitable, None))
            except BaseException as error:
                outcomes.put((None, error))
            self._tasks.discard(task)

        loop = self.loop
        loop.call_soon_threadsafe(partial(loop.create_task, resolve(), eager_start=True))
