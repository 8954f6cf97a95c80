"""The one event loop of a process, on a thread of its own, started when first needed."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class EventLoop:
    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, args=(loop,), name="event-loop", daemon=True).start()
        return loop

    @staticmethod
    def _serve(loop: asyncio.AbstractEventLoop) -> None:
        try:
            loop.run_forever()
        finally:
            loop.close()

    def run(self, awaitable: Awaitable[T]) -> T:
        """Wait, on another thread, for something that runs on the loop."""

        async def awaited() -> T:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(awaited(), self.loop).result()

    def call(self, hook: Callable[..., Any], *args: Any) -> Any:
        """Call a function that may be sync or async."""
        returned = hook(*args)
        return self.run(returned) if inspect.isawaitable(returned) else returned

    @contextmanager
    def entered(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[None]:
        self.run(manager.__aenter__())
        try:
            yield
        except BaseException as error:
            if not self.run(manager.__aexit__(type(error), error, error.__traceback__)):
                raise
        else:
            self.run(manager.__aexit__(None, None, None))

    def close(self) -> None:
        if "loop" in vars(self):
            self.loop.call_soon_threadsafe(self.loop.stop)
            del self.loop
