"""Loads the Lua scripts. A line `--! use a b` puts lua/lib/a.lua and b.lua before the script."""

import hashlib
import re
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_USES = re.compile(r"^--! use (.+)$", re.MULTILINE)
_COMMENT = re.compile(r"--.*")
_WORD = re.compile(r"\w+")
_FUNCTION = re.compile(r"^local function (\w+).*?^end\n", re.MULTILINE | re.DOTALL)


class Script(NamedTuple):
    source: bytes
    sha: bytes


def _gather(path: str, sources: dict[str, str]) -> None:
    if path not in sources:
        source = (files(__package__) / "lua" / f"{path}.lua").read_text(encoding="utf-8")
        for library in " ".join(_USES.findall(source)).split():
            _gather(f"lib/{library}", sources)
        sources[path] = source


def _without_unused(source: str) -> str:
    """Redis defines all of a script's functions anew on every call."""
    uses = Counter(_WORD.findall(_COMMENT.sub("", source)))
    shorter = _FUNCTION.sub(lambda found: found[0] if uses[found[1]] > 1 else "", source)
    return source if shorter == source else _without_unused(shorter)


@cache
def load_script(name: str) -> Script:
    sources: dict[str, str] = {}
    _gather(name, sources)
    source = _without_unused("\n".join(sources.values())).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())
