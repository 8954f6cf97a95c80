"""Opening a port, or saying which setting is at fault."""

import errno
import os
import socket
import sys
import time
from contextlib import suppress

from flask import Flask

from workqueue.errors import SetupError
from workqueue.runner.local_redis import is_listening
from workqueue.settings import Settings
from workqueue.web.access import is_loopback
from workqueue.web.current import mounts_of

_LOOK_SECONDS = 0.02
_RESERVATION_TIMEOUT = 60


def refuse_open_door(flask: Flask) -> None:
    mount = mounts_of(flask)[0]
    settings = mount.wq.settings
    if mount.token or mount.authorize:
        return
    if mount.public_url:
        raise SetupError(
            "bad setting: WORKQUEUE_PUBLIC_URL is set, so WORKQUEUE_API_TOKEN must be set too"
        )
    if not is_loopback(settings.host):
        raise SetupError(
            f"bad setting: WORKQUEUE_HOST is {settings.host}, which other machines can reach, "
            "so WORKQUEUE_API_TOKEN must be set"
        )


def listen(settings: Settings, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _taken(port, setting) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        where = f"WORKQUEUE_HOST={settings.host}, {setting}={port}"
        raise SetupError(f"cannot listen on {where}: {cause}") from None


def _taken(port: int, setting: str) -> SetupError:
    return SetupError(f"port {port} is taken; set {setting} to a free one")


class Reservation:
    """Keeps a free port from other producers until this one listens on it.

    On Linux, Granian would share a port with another Granian and split the requests. So producers
    take turns at finding the port free, under a name that the kernel lets only one socket have.
    """

    def __init__(self, settings: Settings, port: int, setting: str) -> None:
        self._port = port
        self._turn = _take_turn(port, setting) if sys.platform == "linux" else None
        with listen(settings, port, setting) as probe:
            self.address: str = probe.getsockname()[0]

    def keep_until_listening(self) -> None:
        while not is_listening(_reachable(self.address), self._port):
            time.sleep(_LOOK_SECONDS)
        if self._turn:
            self._turn.close()


def _take_turn(port: int, setting: str) -> socket.socket:
    turn, deadline = socket.socket(socket.AF_UNIX), time.monotonic() + _RESERVATION_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(OSError):
            turn.bind(f"\0workqueue-port-{port}")
            return turn
        time.sleep(_LOOK_SECONDS)
    raise _taken(port, setting)


def _reachable(host: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def url_of(settings: Settings, port: int) -> str:
    host = _reachable(settings.host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
