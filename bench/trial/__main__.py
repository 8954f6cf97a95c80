"""Measure the scenario given in the environment, and print the outcome as JSON."""

import asyncio
import importlib
import json
import signal
import sys
from dataclasses import asdict

from bench.adapters import SCENARIO, Adapter
from bench.outcome import NoFigureError, Outcome
from bench.trial import http, latency, throughput

_DEADLINE_SECONDS = 300
_MEASURES = {
    "drain": throughput.drain,
    "enqueue": throughput.enqueue,
    "enqueue_bulk": throughput.enqueue_bulk,
    "http": http.enqueue,
    "pick_up": latency.pick_up,
    "mixed": latency.mixed,
    "round_trip": latency.round_trip,
    "recovery": latency.recovery,
}


async def measure(adapter: Adapter) -> Outcome:
    try:
        await adapter.connect()
        return await _MEASURES[SCENARIO.measure](adapter)
    except NoFigureError as reason:
        return Outcome(note=str(reason))


def main() -> None:
    # Leaving by an exception ends the workers too.
    for ending in (signal.SIGALRM, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(signal.strsignal(number)))
    signal.alarm(_DEADLINE_SECONDS + int(SCENARIO.fill_limit_seconds))
    adapter = importlib.import_module(f"bench.adapters.{SCENARIO.adapter}").ADAPTER
    loop = adapter.new_event_loop()
    asyncio.set_event_loop(loop)
    print(json.dumps(asdict(loop.run_until_complete(measure(adapter)))))


main()
