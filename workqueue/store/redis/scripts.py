"""Joins the files of lua/, each as it is, into what Redis can load.

Redis has no `require`, so a bundle brings its own, and wraps each file in a function. A module in
lib/ runs once and returns its table. A script runs on every call, with the context as `...`.
"""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

_REQUIRED = re.compile(r"^local \w+ = require\('([\w.]+)'\)$", re.MULTILINE)
_PRELUDE = """\
local files, modules = {}, {}
local function require(name)
  modules[name] = modules[name] or files[name]()
  return modules[name]
end
local function run(name, keys, args) return require('lib.context').run(files[name], keys, args) end
"""


class Bundle(NamedTuple):
    """`starts` has the line before each file's first, and the file's name."""

    source: str
    sha: str
    starts: list[tuple[int, str]]

    def locate(self, line: int) -> str:
        start, name = max((each for each in self.starts if each[0] < line), default=(0, "prelude"))
        return f"{_path(name)}, line {line - start}"


def _path(name: str) -> str:
    return f"lua/{name.replace('.', '/')}.lua"


@cache
def read_lua(name: str) -> str:
    return files("workqueue.store").joinpath(_path(name)).read_text(encoding="utf-8")


def bundle(scripts: Iterable[str], head: str, tail: str) -> Bundle:
    source, starts, names = head + _PRELUDE, [], ["lib.context", *scripts]
    for name in names:
        names += [used for used in _REQUIRED.findall(read_lua(name)) if used not in names]
        starts.append((source.count("\n") + 1, name))
        source += f"files['{name}'] = function(...)\n{read_lua(name)}end\n"
    source += tail
    return Bundle(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), starts)


@cache
def load_script(name: str) -> Bundle:
    """For EVALSHA, which runs the modules anew on every call."""
    return bundle([name], "", f"return run('{name}', KEYS, ARGV)")
