"""The one interface to a contender. Each module here has an `ADAPTER` that implements it.

A module is imported twice in a run: by the trial, which enqueues and counts, and by the worker.
It sets itself up for `SCENARIO`, and its docstring is printed in the report as its settings.
"""

import asyncio
import os
import sys
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import redis

from bench.outcome import NoFigureError
from bench.processes import running
from bench.scenario import Scenario
from bench.trial import proxy, tally
from bench.trial.payloads import Data

SCENARIO = Scenario.from_environment()
REDIS_URL = os.environ["REDIS_URL"]
# redis-py's pools refuse a 101st connection, which is too few for 100 tasks at once.
ROOMY_REDIS_URL = f"{REDIS_URL}?max_connections=1000"
POSTGRES_URL = os.environ["BENCH_POSTGRES_URL"]
REDIS: Any = redis.Redis.from_url(REDIS_URL)

DELAY_SECONDS = 1
DELAY = DELAY_SECONDS if SCENARIO.delayed else None
RESULT_TIMEOUT_SECONDS = 30


def concurrency(best: int) -> int:
    """What the scenario asks for, or else the contender's best for quick tasks."""
    return SCENARIO.concurrency or best


def unsupported(when: object, reason: str) -> None:
    if when:
        raise NoFigureError(reason)


class Adapter:
    """Methods are coroutines so that async clients pay for no bridge; sync ones simply block."""

    worker_arguments: Sequence[str] = ()  # What follows `python -m`.
    worker_environment: Mapping[str, str] = {}
    fills_in_bulk = False  # Whether `enqueue_many` is fast enough to make a backlog.
    first_pause_seconds = 0.002  # Before `finished` is asked. Longer where asking is costly.

    async def connect(self) -> None:
        """Get ready to enqueue, or raise `NoFigureError` if the scenario is out of reach."""

    async def enqueue(self, data: Data) -> Any:
        """Enqueue one task, with the scenario's delay and retries, and return its handle."""
        raise NotImplementedError

    async def aenqueue(self, data: Data) -> Any:
        """As `enqueue`, without blocking the event loop."""
        raise NoFigureError("no async client")

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        raise NoFigureError("no bulk enqueue")

    async def call(self, data: Data) -> Any:
        """Enqueue one task and return its result."""
        raise NotImplementedError

    def after_filling(self) -> None:
        """Called once the backlog is stored, before the worker starts."""

    def has_begun(self) -> bool:
        """Whether the worker has started on the backlog."""
        return tally.successes() > 0

    def finished(self) -> int:
        """How many tasks of the scenario's backlog are done with."""
        raise NotImplementedError

    def producer_command(self) -> list[str]:
        """The HTTP server, which listens on PORT_PRODUCER."""
        raise NotImplementedError

    def worker_command(self) -> list[str]:
        return [sys.executable, "-m", *self.worker_arguments]

    @contextmanager
    def worker(self) -> Iterator[None]:
        environment = dict(self.worker_environment)
        with ExitStack() as processes:
            if SCENARIO.round_trip_ms:
                far_away = proxy.delayed(REDIS_URL, SCENARIO.round_trip_ms)
                environment["REDIS_URL"] = processes.enter_context(far_away)
            processes.enter_context(running(self.worker_command(), Path("worker.log"), environment))
            yield

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        loop = self.new_event_loop()
        asyncio.set_event_loop(loop)
        return loop.run_until_complete(work)


class AsyncAdapter(Adapter):
    """A contender with an asyncio client, which runs on uvloop unless ours is its rival."""

    async def aenqueue(self, data: Data) -> Any:
        return await self.enqueue(data)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        """Without a bulk call, the next best thing is many calls in flight."""
        for start in range(0, len(bulk), 50):
            await asyncio.gather(*map(self.enqueue, bulk[start : start + 50]))

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        if SCENARIO.measure == "aenqueue":
            return super().new_event_loop()
        import uvloop  # Only the rivals' environments are sure to have it.

        return uvloop.new_event_loop()
