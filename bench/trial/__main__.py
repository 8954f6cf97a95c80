"""Measure the scenario given in the environment, and save the outcome as JSON."""

import importlib
import json
import signal
from dataclasses import asdict
from pathlib import Path

from bench.adapters import SCENARIO, Adapter
from bench.outcome import OUTCOME_FILE, NoFigureError, Outcome
from bench.processes import exit_on_signals
from bench.trial import http, latency, throughput

_DEADLINE_SECONDS = 180
_MEASURES = {
    "drain": throughput.drain,
    "enqueue": throughput.enqueue,
    "aenqueue": throughput.aenqueue,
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
    exit_on_signals()
    signal.alarm(_DEADLINE_SECONDS + int(SCENARIO.fill_limit_seconds))
    adapter = importlib.import_module(f"bench.adapters.{SCENARIO.adapter}").ADAPTER
    outcome = adapter.run(measure(adapter))
    Path(OUTCOME_FILE).write_text(json.dumps(asdict(outcome)))


main()
