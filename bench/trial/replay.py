"""Fill a backlog fast, by sending again what a contender's own client sent for a sample.

Through their clients most peers need minutes for a million tasks. The copies differ from the
sample only in their ids, so Redis ends up holding what the client would have put there.
"""

import re
import socket
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import redis.asyncio.connection
import redis.connection

from bench.adapters import REDIS, REDIS_URL, Adapter
from bench.outcome import NoFigureError
from bench.trial.payloads import Data

_UUID = re.compile(rb"(?<![0-9a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![0-9a-f])")
_STAMP_DIGITS = 6
_FIRST_STAMP = 0xA00000  # Clear of the small numbers that end a virtual machine's version 1 UUIDs.
# Some clients also listen, on another connection. That enqueues nothing and would block the copies.
_LISTENING = re.compile(rb"\*\d+\r\n\$\d+\r\n(?:(?:UN)?SUBSCRIBE|XREAD)\r\n")


async def fill(adapter: Adapter, sample: Sequence[Data], count: int, limit: float) -> None:
    """Enqueue `count` tasks, a multiple of the sample's length, in at most `limit` seconds."""
    await adapter.enqueue(sample[0])  # Connects and loads scripts, which must not be recorded.
    with _recording() as sent:
        for data in sample:
            await adapter.enqueue(data)
    for data in sample[1:]:
        await adapter.enqueue(data)
    pieces = _split_at_task_ids(bytes(sent), len(sample))
    errors_before = _error_count()
    _send_copies(pieces, count // len(sample) - 2, limit)
    if _error_count() != errors_before:
        raise RuntimeError(f"Redis refused copied commands: {REDIS.info('errorstats')}")


def _error_count() -> int:
    return int(REDIS.info("stats")["total_error_replies"])


@contextmanager
def _recording() -> Iterator[bytearray]:
    sent = bytearray()

    def recorder(send: Any) -> Any:
        def record_and_send(connection: Any, command: Any, *args: Any, **kwargs: Any) -> Any:
            packed = command if isinstance(command, bytes) else b"".join(command)
            if not _LISTENING.match(packed):
                sent.extend(packed)
            return send(connection, command, *args, **kwargs)

        return record_and_send

    with ExitStack() as patches:
        for module in (redis.connection, redis.asyncio.connection):
            owner = module.AbstractConnection
            spy = recorder(owner.send_packed_command)
            patches.enter_context(mock.patch.object(owner, "send_packed_command", spy))
        yield sent


def _split_at_task_ids(commands: bytes, tasks: int) -> list[bytes]:
    """Cut out the last digits of each task's id. An id that all tasks share is the client's."""
    matches = list(_UUID.finditer(commands))
    sightings = Counter(match[0] for match in matches)
    first_seen = {match[0]: match.start() for match in reversed(matches)}
    shared = {
        match[0]
        for match in matches
        if sightings[match[0]] >= tasks and match.start() - first_seen[match[0]] > len(commands) / 2
    }
    ends = [match.end() for match in matches if match[0] not in shared]
    cuts = [end - _STAMP_DIGITS for end in ends]
    return [commands[start:cut] for start, cut in zip([0, *ends], [*cuts, None], strict=True)]


def _send_copies(pieces: list[bytes], copies: int, limit: float) -> None:
    address = urlsplit(REDIS_URL)
    started = time.monotonic()
    with socket.create_connection((address.hostname, address.port or 0), timeout=30) as connection:
        connection.sendall(b"CLIENT REPLY OFF\r\n")
        for copy in range(copies):
            connection.sendall((b"%0*x" % (_STAMP_DIGITS, _FIRST_STAMP + copy)).join(pieces))
            elapsed = time.monotonic() - started
            if elapsed > 1 and elapsed * copies / (copy + 1) > limit:
                raise NoFigureError(f"skipped: filling would take over {limit:g} s")
        connection.sendall(b"CLIENT REPLY ON\r\n")
        connection.recv(16)  # The one reply, which comes once Redis has run everything.
