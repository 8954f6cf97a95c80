"""The task bodies that every contender runs, and the traces that they leave for the trial."""

import asyncio
import itertools
import os
import time
from pathlib import Path

from bench.adapters import SCENARIO
from bench.trial import tally
from bench.trial.payloads import Data

WORKFLOW_STEPS = ("first", "second", "third")
_WAITS = Path("waits.txt")
_attempts = itertools.count(1)


def timed_task(sleep: float = 0) -> Data:
    """A task that notes how long after this call it started, then sleeps."""
    return {"sent": time.time(), "sleep": sleep}


def waits(sleep: float = 0) -> list[float]:
    """The noted waits, in seconds, of the timed tasks that sleep so long."""
    noted = (line.split() for line in _WAITS.read_text().splitlines()) if _WAITS.exists() else ()
    return [float(wait) for slept, wait in noted if float(slept) == sleep]


def run(data: Data) -> Data | None:
    if pause := _begin(data):
        time.sleep(pause)
    return _end(data)


async def run_async(data: Data) -> Data | None:
    if pause := _begin(data):
        await asyncio.sleep(pause)
    return _end(data)


def _begin(data: Data) -> float:
    """Do the task's work, and return how long it should then wait."""
    match SCENARIO.handler:
        case "noop":
            pass
        case "io":
            return SCENARIO.io_seconds
        # Counted in attempts, not tasks, so that every window holds the same share of failures.
        case "flaky" if next(_attempts) % 3 == 0:
            raise RuntimeError("every third attempt fails")
        case "cpu":
            sum(number * number for number in range(300_000))
        case "timed":
            wait = time.time() - data["sent"]
            file = os.open(_WAITS, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(file, f"{data['sleep']} {wait}\n".encode())
            os.close(file)
            return float(data["sleep"])
    return 0


def _end(data: Data) -> Data | None:
    tally.note_success()
    return data if SCENARIO.keeps_results else None
