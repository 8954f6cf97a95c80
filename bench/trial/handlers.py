"""The task bodies that every contender runs, and the traces that they leave for the trial."""

import asyncio
import itertools
import mmap
import os
import time
from pathlib import Path

from bench.adapters import SCENARIO
from bench.trial.payloads import Data

_IO_SECONDS = 0.01
_WAITS = Path("waits.txt")
_attempts = itertools.count(1)


def _open_tally() -> mmap.mmap:
    """Shared memory that gains a byte per success: no lock, no system call and no Redis."""
    with open("tally", "a+b") as file:
        file.truncate(4_000_000)
        return mmap.mmap(file.fileno(), 0)


_tally = _open_tally()


def successes() -> int:
    return _tally.find(b"\0", 0)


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
            return _IO_SECONDS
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
    _tally.write_byte(1)
    return data if SCENARIO.keeps_results else None
