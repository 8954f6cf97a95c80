"""What handlers say they did, in plain files that owe nothing to the engine or to Redis."""

import itertools
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgspec

from workqueue import current_task

FOLDER_VARIABLE = "CHAOS_JOURNAL"

# A worker that restarts itself keeps its pid.
_numbers = itertools.count(time.monotonic_ns())


class Run(msgspec.Struct, array_like=True):
    """One call of a handler. Times are monotonic seconds, which all processes here share."""

    name: str
    task_id: str
    worker: int
    attempt: int
    retries_left: int
    parent_results: list[str | None]
    began: float
    ended: float | None = None
    update: tuple[int, int] | None = None  # a document, and its version
    value: str | None = None


@cache
def _descriptor() -> int:
    folder = os.environ.get(FOLDER_VARIABLE)
    path = Path(folder, str(os.getpid())) if folder else os.devnull
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def _append(run: Run) -> None:
    os.write(_descriptor(), msgspec.json.encode(run) + b"\n")


@contextmanager
def journaled(
    update: tuple[int, int] | None = None, *, under: str | None = None, value: str | None = None
) -> Iterator[str]:
    """Yields the run's name. A handler returns it, so a stored result shows whose it is.

    A part of a workflow is filed `under` another name than its task's id.
    """
    began, task = time.monotonic(), current_task()
    name = f"{os.getpid()}.{next(_numbers)}"
    worker = os.getppid() if multiprocessing.parent_process() else os.getpid()
    run = Run(name, under or task.id, worker, task.attempt, task.retries, task.parents, began)
    run.update, run.value = update, value
    _append(run)
    try:
        yield name
    finally:
        run.ended = time.monotonic()
        _append(run)


def read_runs(folder: Path) -> dict[str, list[Run]]:
    """Each task's runs, in the order they began."""
    decode, latest = msgspec.json.Decoder(Run).decode, {}
    for path in folder.iterdir():
        # What follows the last line break was cut short by a kill.
        for run in map(decode, path.read_bytes().split(b"\n")[:-1]):
            latest[run.name] = run
    by_task = defaultdict(list)
    for run in sorted(latest.values(), key=lambda run: run.began):
        by_task[run.task_id].append(run)
    return dict(by_task)
