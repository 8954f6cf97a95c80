"""The busiest scripts, loaded as Redis Functions where the server allows it.

A script defines all its Lua functions anew on every call, which takes longer than one task does.
Here they are defined once, and only each file's other statements run on every call. So a variable
that a file declares without a value, not even nil, keeps what the last call left in it. The Lua
must also end each top-level function on a line of its own, and have no `--` inside a string.
"""

import re
from functools import cache
from typing import NamedTuple

from redis.connection import AbstractConnection
from redis.exceptions import ResponseError

from workqueue.store.redis.scripts import files_of, sha1
from workqueue.store.redis.server_info import ask

# `watch` stays a script: a server that takes no writes would refuse the whole function.
_FLAGS = {"enqueue": "", "enqueue_plain": "", "exchange": "'allow-oom'"}
BUSIEST = _FLAGS.keys()

_PREFIX = "workqueue_"
_MAX_VERSIONS = 4
_COMMENT = re.compile(r"--.*")
_FUNCTION = re.compile(r"^local function .*?^end\n", re.MULTILINE | re.DOTALL)
_VARIABLES = re.compile(r"^local ([\w, ]+?) *(=|$)", re.MULTILINE)

_FILE = """
{declarations}
{functions}
files[#files + 1] = function()
{statements}
end
"""
_SCRIPT = """
do
local KEYS, ARGV
local files = {{}}
{files}
redis.register_function{{function_name = 'VERSIONED_{name}', flags = {{{flags}}},
  callback = function(keys, arguments)
    KEYS, ARGV = keys, arguments
    for i = 1, #files do
      local answer = files[i]()
      if answer then return answer end
    end
  end}}
end
"""
_LIBRARY = """#!lua name=VERSIONED
redis.register_function{{function_name = 'VERSIONED', flags = {{'no-writes'}},
  callback = function() return 1 end}}
{scripts}
"""


class _Library(NamedTuple):
    name: str
    source: str


def _hoisted(file: str) -> str:
    code = _COMMENT.sub("", file)
    statements = _FUNCTION.sub("", code)
    return _FILE.format(
        declarations="\n".join(f"local {names}" for names, _ in _VARIABLES.findall(statements)),
        functions="".join(_FUNCTION.findall(code)),
        statements=_VARIABLES.sub(lambda local: f"{local[1]} =" if local[2] else "", statements),
    )


@cache
def _library() -> _Library:
    """Its name is made from its text, so that two releases can share a server."""
    scripts = (
        _SCRIPT.format(name=name, flags=flags, files="".join(map(_hoisted, files_of(name))))
        for name, flags in _FLAGS.items()
    )
    source = _LIBRARY.format(scripts="".join(scripts))
    name = _PREFIX + sha1(source)[:12]
    return _Library(name, source.replace("VERSIONED", name))


def available_functions(connection: AbstractConnection) -> dict[str, bytes]:
    """Each script's function. There are none on a server that lacks them, forbids them, or is
    too full to load them.
    """
    library = _library()
    try:
        try:
            ask(connection, "FCALL", library.name, 0)
        except ResponseError as error:
            if not is_missing(error):
                raise
            _forget_old_versions(connection)
            ask(connection, "FUNCTION", "LOAD", "REPLACE", library.source)
    except ResponseError:
        return {}
    return {name: f"{library.name}_{name}".encode() for name in BUSIEST}


def is_missing(error: Exception) -> bool:
    return str(error).startswith("Function not found")


def _forget_old_versions(connection: AbstractConnection) -> None:
    """Redis keeps functions for ever. A release that is still in use loads its own again."""
    loaded = ask(connection, "FUNCTION", "LIST", "LIBRARYNAME", _PREFIX + "[0-9a-f]" * 12)
    if len(loaded) >= _MAX_VERSIONS:
        for _, name, *_ in loaded:
            ask(connection, "FUNCTION", "DELETE", name)
