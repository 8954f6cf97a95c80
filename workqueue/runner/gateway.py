"""Between Granian and the Flask app, so that no request can keep the others waiting.

Granian's own WSGI mode waits for a body for ever, and does not say which connection it is on.
Here each request has a thread, but only a few at a time have a turn to run. A request gives up its
turn while it waits for its client, and is cut off if the client stalls.
"""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext, suppress
from queue import SimpleQueue
from typing import Any

from flask import Flask
from granian.rsgi.types import RSGIProtocolClosed, RSGIReadError, Scope
from werkzeug.exceptions import ClientDisconnected, RequestTimeout

from workqueue.model.jsontext import MIB
from workqueue.runner.ports import hang_up
from workqueue.web.api.waiting import MAX_WAITERS

_TURNS = MAX_WAITERS + 8
# A view that takes longer, as in a check_task that hangs, runs on without a turn.
_TURN_SECONDS = 5
# A client may stall for this long, and earns the time back at the slowest rate that is allowed.
_MAX_PAUSE = 10
_SLOWEST_BYTES_PER_SECOND = 1024
_LOOK_SECONDS = 1
_MAX_WHOLE_REPLY = 32 * MIB
_PLAIN_HEADERS = ("CONTENT_TYPE", "CONTENT_LENGTH")
_FIXED_ENVIRON = {
    "SCRIPT_NAME": "",
    "wsgi.errors": sys.stderr,
    "wsgi.input_terminated": True,
    "wsgi.multiprocess": True,
    "wsgi.multithread": True,
    "wsgi.run_once": False,
    "wsgi.version": (1, 0),
}


def _environ(scope: Scope) -> dict[str, Any]:
    host, _, port = scope.server.rpartition(":")
    environ: dict[str, Any] = _FIXED_ENVIRON | {
        "SERVER_PROTOCOL": f"HTTP/{scope.http_version}",
        "SERVER_NAME": host.strip("[]"),
        "SERVER_PORT": port,
        "REMOTE_ADDR": scope.client.rpartition(":")[0].strip("[]"),
        "REQUEST_METHOD": scope.method,
        "PATH_INFO": scope.path.encode().decode("latin-1"),
        "QUERY_STRING": scope.query_string,
        "wsgi.url_scheme": scope.scheme,
    }
    # items() leaves out a value that is not ASCII, but the guards must see that it was sent.
    values: dict[str, list[str]] = {header: [] for header in scope.headers.keys()}  # noqa: SIM118
    for header, value in scope.headers.items():
        values[header].append(value)
    for header, given in values.items():
        name = header.upper().replace("-", "_")
        environ[name if name in _PLAIN_HEADERS else f"HTTP_{name}"] = ",".join(given)
    return environ


class _Turns:
    """Whichever thread takes a request out of `ends` is the one to pass its turn on."""

    def __init__(self) -> None:
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(_TURNS):
            self._free.put(None)
        self.ends: dict[object, float] = {}

    def take(self, request: object) -> None:
        self._free.get()
        self.ends[request] = time.monotonic() + _TURN_SECONDS

    def give_up(self, request: object) -> None:
        if self.ends.pop(request, None):
            self._free.put(None)


class _Request(io.RawIOBase):
    """Reading it gives the body. While it waits for its client, it has an entry in `deadlines`."""

    def __init__(
        self, scope: Scope, protocol: Any, turns: _Turns, deadlines: dict[_Request, float]
    ) -> None:
        self.client = scope.client
        self.is_replying = False
        self._protocol = protocol
        self._turns = turns
        self._deadlines = deadlines
        self._allowance: float = _MAX_PAUSE
        self._reader: Any = None
        self._unread = bytearray()
        self._missing = int(scope.headers.get("content-length") or sys.maxsize)
        self._is_whole = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (self._unread or self._is_whole):
            self._receive()
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        del self._unread[:size]
        return size

    def reply(self, status: int, headers: list[tuple[str, str]], chunks: Iterable[bytes]) -> None:
        """One of known length is handed over whole, so a slow reader holds no thread."""
        if int(dict(headers).get("Content-Length", sys.maxsize)) <= _MAX_WHOLE_REPLY:
            self._protocol.write_bytes(status, headers, b"".join(chunks))
            return
        self.is_replying, writer = True, self._protocol.writer(status, headers)
        self._turns.give_up(self)
        with suppress(RSGIProtocolClosed):
            for chunk in chunks:
                self._allowance = _MAX_PAUSE + len(chunk) / _SLOWEST_BYTES_PER_SECOND
                self._wait_for(writer.write_bytes, chunk)

    def _receive(self) -> None:
        self._reader = self._reader or self._protocol.reader()
        self._turns.give_up(self)
        try:
            chunk, self._is_whole = self._wait_for(self._reader.read)
        except RSGIReadError:
            if self._allowance <= 0:
                raise RequestTimeout("the rest of the body did not arrive in time") from None
            raise ClientDisconnected("the body is shorter than it was said to be") from None
        finally:
            self._turns.take(self)
        self._unread += chunk
        self._missing -= len(chunk)
        self._is_whole |= self._missing <= 0  # which spares a wait for the end
        earned = len(chunk) / _SLOWEST_BYTES_PER_SECOND
        self._allowance = min(self._allowance + earned, _MAX_PAUSE)

    def _wait_for(self, call: Callable[..., Any], *args: bytes) -> Any:
        self._deadlines[self] = time.monotonic() + self._allowance
        try:
            return call(*args)
        finally:
            self._allowance = self._deadlines.pop(self) - time.monotonic()


class Gateway:
    """An application for Granian's threaded RSGI mode."""

    def __init__(self, flask: Flask) -> None:
        self._flask: Callable[..., Any] = flask
        self._turns = _Turns()
        self._deadlines: dict[_Request, float] = {}
        threading.Thread(target=self._keep_time, name="request-timer", daemon=True).start()

    def __call__(self, scope: Scope, protocol: Any) -> None:
        request = _Request(scope, protocol, self._turns, self._deadlines)
        environ, started = _environ(scope) | {"wsgi.input": request}, list[Any]()
        self._turns.take(request)
        try:
            chunks = self._flask(environ, lambda *response: started.extend(response[:2]))
            with closing(chunks) if hasattr(chunks, "close") else nullcontext():
                request.reply(int(started[-2][:3]), started[-1], chunks)
        finally:
            self._turns.give_up(request)

    def _keep_time(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            now = time.monotonic()
            for holder, end in self._turns.ends.copy().items():
                if end <= now:
                    self._turns.give_up(holder)
            late = [request for request, end in self._deadlines.copy().items() if end <= now]
            if late:
                hang_up({request.client: request.is_replying for request in late})
