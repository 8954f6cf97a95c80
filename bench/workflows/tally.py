"""Both contenders' workflows end by calling note_end(), which times the run from the inside."""

import itertools
import os
import time
from pathlib import Path

CONCURRENCY = 100
STEPS = ("first", "second", "third")
RATE_FILE = "rate.txt"
COUNT = int(os.environ.get("BENCH_COUNT", "0"))
IS_ASYNC = os.environ.get("BENCH_HANDLER") == "async"

_WARM_UP = COUNT // 10
_ended = itertools.count(1)
_times: dict[int, float] = {}


def note_end() -> None:
    if (number := next(_ended)) in (_WARM_UP, COUNT):
        _times[number] = time.perf_counter()
    if number == COUNT:
        Path(RATE_FILE).write_text(f"{(COUNT - _WARM_UP) / (_times[COUNT] - _times[_WARM_UP])}\n")
