"""A real server for a machine that has none running."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from workqueue.errors import SetupError
from workqueue.worker.parent_death import start_program

DATA_FOLDER = Path(".workqueue")

_LOG_PATH = DATA_FOLDER / "server.log"
_PACKAGE = "valkey-server >=9,<10"
_REMEDY = "install valkey-server or redis-server (7.0+), or set REDIS_URL to a running one"
_START_SECONDS = 20


def server_executable() -> Path:
    """From PATH; or else Valkey from conda-forge, fetched once into the user's cache."""
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and not _is_too_old(found):
            return Path(found)
    prefix = user_cache_path("workqueue") / "valkey"
    executable = prefix / "bin" / "valkey-server"
    if not executable.exists():
        _fetch(prefix)
    return executable


def _is_too_old(executable: str) -> bool:
    version = subprocess.run([executable, "--version"], capture_output=True).stdout
    return re.search(rb" v=[1-6]\.", version) is not None


def _fetch(prefix: Path) -> None:
    try:
        from rattler import VirtualPackage, install, solve
    except ImportError:
        raise SetupError(
            f"there is no Redis 7.0+ here: add WorkQueue's extra `local`, {_REMEDY}"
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
def local_server(host: str, port: int, password: str | None) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server on loopback that has each write on disk before it answers."""
    executable = server_executable()
    try:
        server = _start(executable, _config(host, port, password))
    except OSError as error:
        raise SetupError(f"cannot start {executable.name} in {DATA_FOLDER}/: {error}") from None
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not is_listening(host, port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SetupError(f"{executable.name} did not start; {_LOG_PATH} says why")
            time.sleep(0.02)
        yield server
    finally:
        server.terminate()
        server.wait()


def _config(host: str, port: int, password: str | None) -> str:
    directives = {
        "bind": "::1" if host == "::1" else "127.0.0.1 -::1",
        "port": port,
        "appendonly": "yes",
        "appendfsync": "always",
        "save": '""',
        "requirepass": json.dumps(password or "", ensure_ascii=False),
    }
    return "".join(f"{name} {value}\n" for name, value in directives.items())


def _start(executable: Path, config: str) -> subprocess.Popen[bytes]:
    DATA_FOLDER.mkdir(mode=0o700, exist_ok=True)
    (DATA_FOLDER / ".gitignore").write_text("*\n")
    with _LOG_PATH.open("ab") as log:
        _lock(log)
        log.truncate(0)
        drop_torn_transaction(DATA_FOLDER)
        # In a file, since anyone can read a command line.
        (DATA_FOLDER / "server.conf").write_text(config, encoding="utf-8")
        command = [str(executable.absolute()), "./server.conf"]
        return start_program(command, cwd=DATA_FOLDER, stdout=log, stderr=log)


def drop_torn_transaction(folder: Path) -> None:
    """A server killed in mid-write can keep half a script's writes, and apply them later."""
    for path in folder.glob("appendonlydir/*.incr.aof"):
        data = path.read_bytes()
        if (start := data.rfind(b"*1\r\n$5\r\nMULTI\r\n")) > data.rfind(b"\r\nEXEC\r\n"):
            os.truncate(path, start)


def _lock(log: BinaryIO) -> None:
    """Two servers on one data file would ruin it. The lock lasts while the server has its log."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"another server keeps its data in {DATA_FOLDER}/: stop it, or set REDIS_URL to it"
            ) from None
