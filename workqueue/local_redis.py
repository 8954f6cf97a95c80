"""A real server for a machine that has none running."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from workqueue.errors import SetupError
from workqueue.processes import start_program

DATA_FOLDER = Path(".workqueue")

_PACKAGE = "valkey-server >=9,<10"
_REMEDY = "install valkey-server or redis-server (7.0+), or set REDIS_URL to a running one"
_START_SECONDS = 20


def server_executable() -> Path:
    """From PATH; or else Valkey from conda-forge, fetched once into the user's cache."""
    for name in ("valkey-server", "redis-server"):
        if found := shutil.which(name):
            return Path(found)
    prefix = user_cache_path("workqueue") / "valkey"
    executable = prefix / "bin" / "valkey-server"
    if not executable.exists():
        _fetch(prefix)
    return executable


def _fetch(prefix: Path) -> None:
    try:
        from rattler import VirtualPackage, install, solve
    except ImportError:
        raise SetupError(
            f"there is no Redis server here: add WorkQueue's extra `local`, {_REMEDY}"
        ) from None
    print(f"Fetching Valkey from conda-forge into {prefix}", file=sys.stderr)

    async def fetch(into: Path) -> None:
        records = await solve(["conda-forge"], [_PACKAGE], virtual_packages=VirtualPackage.detect())
        await install(records, into, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Moved into place when whole, so that an interrupted fetch leaves nothing half usable.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        try:
            asyncio.run(fetch(Path(scratch, "valkey")))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise SetupError(f"cannot fetch Valkey ({cause}): {_REMEDY}") from None
        if not prefix.exists():
            os.rename(Path(scratch, "valkey"), prefix)


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


@contextmanager
def local_server(host: str, port: int, password: str | None) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a server on loopback that has each write on disk before it answers."""
    executable = server_executable()
    DATA_FOLDER.mkdir(mode=0o700, exist_ok=True)
    (DATA_FOLDER / ".gitignore").write_text("*\n")
    directives = {
        "bind": "::1" if host == "::1" else "127.0.0.1 -::1",
        "port": port,
        "appendonly": "yes",
        "appendfsync": "always",
        "save": '""',
        "requirepass": json.dumps(password or "", ensure_ascii=False),
    }
    # In a file, since anyone can read a command line.
    config = "".join(f"{name} {value}\n" for name, value in directives.items())
    (DATA_FOLDER / "server.conf").write_text(config, encoding="utf-8")
    log_path = DATA_FOLDER / "server.log"
    with log_path.open("wb") as log:
        command = [str(executable.absolute()), "./server.conf"]
        server = start_program(command, cwd=DATA_FOLDER, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not is_listening(host, port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"{executable.name} did not start; {log_path} says why")
            time.sleep(0.02)
        yield server
    finally:
        server.terminate()
        server.wait()
