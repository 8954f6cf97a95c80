"""Opening a port, or saying which setting is at fault."""

import errno
import os
import socket

from flask import Flask

from workqueue.errors import SetupError
from workqueue.settings import Settings
from workqueue.web.access import is_loopback
from workqueue.web.current import mounts_of


def refuse_open_door(flask: Flask) -> None:
    mount = mounts_of(flask)[0]
    settings = mount.wq.settings
    if not (mount.token or mount.authorize or is_loopback(settings.host)):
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
            raise SetupError(f"port {port} is taken; set {setting} to a free one") from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        where = f"WORKQUEUE_HOST={settings.host}, {setting}={port}"
        raise SetupError(f"cannot listen on {where}: {cause}") from None


def url_of(settings: Settings, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
