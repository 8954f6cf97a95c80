"""How many handlers have succeeded, counted with no lock, no system call and no Redis.

Each process has a mapped file of its own that gains a byte per success.
"""

import mmap
import os
from functools import cache
from pathlib import Path

_CAPACITY = 4_000_000
_FOLDER = Path("tallies").absolute()


@cache
def _mapped(path: Path) -> mmap.mmap:
    with path.open("a+b") as file:
        file.truncate(_CAPACITY)
        return mmap.mmap(file.fileno(), 0)


def _open_own() -> None:
    global _own
    _FOLDER.mkdir(exist_ok=True)
    _own = _mapped(_FOLDER / str(os.getpid()))


def note_success() -> None:
    _own.write_byte(1)


def successes() -> int:
    return sum(_mapped(path).find(b"\0", 0) for path in _FOLDER.iterdir())


_own: mmap.mmap
_open_own()
os.register_at_fork(after_in_child=_open_own)
