"""The measures in tasks per second: draining a backlog, and enqueueing from Python."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from bench.adapters import DELAY_SECONDS, SCENARIO, Adapter
from bench.outcome import NoFigureError, Outcome
from bench.processes import wait_until
from bench.trial import payloads, replay

_BULK_SIZE = 1_000
_PROMOTION_LIMIT_SECONDS = 10
_WHOLE_LIMIT_SECONDS = 120

_Reading = tuple[float, int]  # A time, and how many tasks had finished by then.


async def drain(adapter: Adapter) -> Outcome:
    await _fill(adapter)
    if miscount := adapter.finished():
        raise RuntimeError(f"{miscount} tasks count as finished before the worker has started")
    with adapter.worker():
        start = _await_beginning(adapter), 0
        if SCENARIO.whole:
            end = _watch(adapter, start, _WHOLE_LIMIT_SECONDS)
            if end[1] != SCENARIO.backlog:
                raise RuntimeError(f"{end[1]} of {SCENARIO.backlog} tasks finished")
            return _rate(start, end)
        if SCENARIO.warm_up_seconds:
            warm = _watch(adapter, start, SCENARIO.warm_up_seconds)
            # Too little left to time means that the warm-up was the run.
            if warm[1] > SCENARIO.backlog / 2:
                return _rate(start, _watch(adapter, warm, SCENARIO.seconds))
            start = warm
        return _rate(start, _watch(adapter, start, SCENARIO.seconds))


async def enqueue(adapter: Adapter) -> Outcome:
    tasks = itertools.cycle(payloads.sample(SCENARIO.payload_bytes))
    return Outcome(await _calls_per_second(lambda: adapter.enqueue(next(tasks))))


async def aenqueue(adapter: Adapter) -> Outcome:
    tasks = itertools.cycle(payloads.sample(SCENARIO.payload_bytes))

    async def call_for(seconds: float) -> float:
        calls, started = 0, time.perf_counter()

        async def caller() -> None:
            nonlocal calls
            while time.perf_counter() - started < seconds:
                await adapter.aenqueue(next(tasks))
                calls += 1

        await asyncio.gather(*(caller() for _ in range(SCENARIO.callers)))
        return calls / (time.perf_counter() - started)

    await call_for(SCENARIO.warm_up_seconds)  # Opens connections and loads scripts.
    return Outcome(await call_for(SCENARIO.seconds))


async def enqueue_bulk(adapter: Adapter) -> Outcome:
    bulk = _bulk(_BULK_SIZE)
    return Outcome(len(bulk) * await _calls_per_second(lambda: adapter.enqueue_many(bulk)))


def _bulk(count: int) -> list[payloads.Data]:
    return list(itertools.islice(itertools.cycle(payloads.sample(SCENARIO.payload_bytes)), count))


async def _calls_per_second(call: Callable[[], Awaitable[object]]) -> float:
    await call()  # Opens connections and loads scripts.
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SCENARIO.seconds:
        await call()
        calls += 1
    return calls / elapsed


async def _fill(adapter: Adapter) -> None:
    if adapter.fills_in_bulk:
        bulk = _bulk(min(_BULK_SIZE, 3_000_000 // SCENARIO.payload_bytes))
        for filled in range(0, SCENARIO.backlog, len(bulk)):
            await adapter.enqueue_many(bulk[: SCENARIO.backlog - filled])
    else:
        sample = payloads.sample(SCENARIO.payload_bytes)
        await replay.fill(adapter, sample, SCENARIO.backlog, SCENARIO.fill_limit_seconds)
    adapter.after_filling()
    if SCENARIO.delayed:
        await asyncio.sleep(DELAY_SECONDS)


def _await_beginning(adapter: Adapter) -> float:
    """When the question was put, since its answer can wait behind the worker's first scripts."""
    asked = 0.0

    def has_begun() -> bool:
        nonlocal asked
        asked = time.perf_counter()
        return adapter.has_begun()

    limit = _PROMOTION_LIMIT_SECONDS if SCENARIO.delayed else 30
    try:
        wait_until(has_begun, "the first task", timeout=limit, interval=0.0005)
    except TimeoutError:
        if SCENARIO.delayed:
            raise NoFigureError(f"no task ran within {limit} s") from None
        raise
    return asked


def _watch(adapter: Adapter, start: _Reading, seconds: float) -> _Reading:
    """The time and the finished count after `seconds`, or as soon as the backlog is gone.

    Redis is asked only a few times: each pause is half of the time that seems to be left.
    """
    started, finished_at_start = start
    pause = adapter.first_pause_seconds
    while True:
        time.sleep(pause)
        finished = adapter.finished()
        now = time.perf_counter()
        elapsed, progress = now - started, finished - finished_at_start
        if finished >= SCENARIO.backlog or (elapsed >= seconds and progress > 0):
            return now, finished
        if elapsed > seconds + 30:
            raise TimeoutError("handlers ran, but Redis shows no task as finished")
        to_empty = (SCENARIO.backlog - finished) * elapsed / max(progress, 1)
        pause = max(0.001, min(to_empty / 2, elapsed, seconds - elapsed))


def _rate(start: _Reading, end: _Reading) -> Outcome:
    return Outcome((end[1] - start[1]) / (end[0] - start[0]))
