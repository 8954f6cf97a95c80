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


def _gather(path: str, sources: dict[str, str]) -> None:
    if path not in sources:
        source = (files(__package__) / "lua" / f"{path}.lua").read_text(encoding="utf-8")
        for library in " ".join(_USES.findall(source)).split():
            _gather(f"lib/{library}", sources)
        sources[path] = source


@cache
def load_script(name: str) -> Script:
    sources: dict[str, str] = {}
    _gather(name, sources)
    source = "\n".join(sources.values()).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())
