"""Loads the Lua scripts. A line `--! use a b` puts lua/lib/a.lua and b.lua before the script."""

import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_USES = re.compile(r"^--! use (.+)$", re.MULTILINE)


class Script(NamedTuple):
    source: bytes
    sha: bytes


def sha1(source: str) -> str:
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()


@cache
def files_of(name: str) -> tuple[str, ...]:
    """The text of each file that makes up a script, after those that it uses."""
    source = (files("workqueue.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
    libraries = " ".join(_USES.findall(source)).split()
    used = (text for library in libraries for text in files_of(f"lib/{library}"))
    return (*dict.fromkeys(used), source)


@cache
def load_script(name: str) -> Script:
    source = "\n".join(files_of(name))
    return Script(source.encode(), sha1(source).encode())
