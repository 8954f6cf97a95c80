"""The measures in time: how long a task waits, to start, to answer or to start again."""

import asyncio
import random
import statistics
import time
from contextlib import ExitStack

from bench.adapters import REDIS, SCENARIO, Adapter
from bench.outcome import NoFigureError, Outcome
from bench.processes import wait_until
from bench.trial import handlers, payloads

_WARM_UP_TASKS = 20
_LONG_SECONDS = 1
_BURST_SIZE, _BURSTS_PER_LONG_TASK = 5, 10


async def pick_up(adapter: Adapter) -> Outcome:
    waits = await _short_waits(adapter, burst_size=1, with_long_tasks=False)
    return Outcome(1000 * statistics.median(waits))


async def mixed(adapter: Adapter) -> Outcome:
    waits = await _short_waits(adapter, _BURST_SIZE, with_long_tasks=True)
    return Outcome(1000 * statistics.quantiles(waits, n=100, method="inclusive")[-1])


async def round_trip(adapter: Adapter) -> Outcome:
    [data, *_] = payloads.sample(SCENARIO.payload_bytes)

    async def time_one() -> float:
        started = time.perf_counter()
        result = await adapter.call(data)
        elapsed = time.perf_counter() - started
        if result != data:
            raise RuntimeError(f"wrong result: {result!r}")
        return elapsed

    with adapter.worker():
        await time_one()
        times, deadline = [], time.monotonic() + SCENARIO.seconds
        while time.monotonic() < deadline:
            times.append(await time_one())
    return Outcome(1000 * statistics.median(times))


async def recovery(adapter: Adapter) -> Outcome:
    """Kill the worker that runs a long task, while a second one stands by."""
    sleep = 4 * SCENARIO.seconds
    task = handlers.timed_task(sleep)
    await adapter.enqueue(task)
    with ExitStack() as survivor:
        with adapter.worker():
            wait_until(lambda: handlers.waits(sleep), "the first start", interval=0.05)
            clients = _connected_clients()
            survivor.enter_context(adapter.worker())
            wait_until(lambda: _connected_clients() > clients, "a second worker", interval=0.05)
            await asyncio.sleep(1)
            if len(handlers.waits(sleep)) > 1:
                raise RuntimeError("the task started twice before the kill")
            killed = time.time()
        if REDIS.dbsize() == 0:
            raise NoFigureError("lost")
        try:
            wait_until(
                lambda: handlers.waits(sleep)[1:],
                "a restart",
                timeout=SCENARIO.seconds,
                interval=0.2,
            )
        except TimeoutError:
            return Outcome(SCENARIO.seconds, at_least=True)
    return Outcome(task["sent"] + handlers.waits(sleep)[1] - killed)


def _connected_clients() -> int:
    return int(REDIS.info("clients")["connected_clients"])


async def _short_waits(adapter: Adapter, burst_size: int, *, with_long_tasks: bool) -> list[float]:
    """Send bursts of short tasks to a running worker; return each one's enqueue-to-start time."""
    sent = 0

    async def send_short(count: int) -> None:
        nonlocal sent
        for _ in range(count):
            await adapter.enqueue(handlers.timed_task())
        sent += count

    def all_started() -> bool:
        return len(handlers.waits()) >= sent

    rng = random.Random(0)
    with adapter.worker():
        await send_short(_WARM_UP_TASKS)
        wait_until(all_started, "the warm-up tasks")
        await asyncio.sleep(SCENARIO.warm_up_seconds)
        bursts, deadline = 0, time.monotonic() + SCENARIO.seconds
        while time.monotonic() < deadline:
            if with_long_tasks and bursts % _BURSTS_PER_LONG_TASK == 0:
                await adapter.enqueue(handlers.timed_task(_LONG_SECONDS))
            await send_short(burst_size)
            bursts += 1
            await asyncio.sleep(
                rng.uniform(0.015, 0.035)
            )  # Uneven, to keep out of step with pollers.
        wait_until(all_started, "the short tasks")
    return handlers.waits()[_WARM_UP_TASKS:]
