"""A private Postgres server, fresh for every run."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.processes import LOOPBACK, free_port, running, wait_until

# As with Redis, nothing waits for the disk.
_SETTINGS = ("fsync=off", "synchronous_commit=off", "full_page_writes=off", "max_connections=200")


def _find(name: str) -> str | None:
    """Debian keeps them off PATH."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


def _program(name: str) -> str:
    if found := _find(name):
        return found
    raise SystemExit(f"{name} was not found: install Postgres's server")


def has_postgres() -> bool:
    return _find("postgres") is not None


def postgres_version() -> str:
    banner = subprocess.check_output([_program("postgres"), "--version"], text=True)
    return f"Postgres {banner.split()[2]}"


@contextmanager
def private_postgres() -> Iterator[str]:
    """Yield the URL of an empty database."""
    port, user = str(free_port()), "nobody" if os.geteuid() == 0 else None  # it refuses root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        data = f"{folder}/data"
        create = [_program("initdb"), "--no-sync", "--auth=trust", "--username=bench", data]
        subprocess.run(create, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        address = ["-h", LOOPBACK, "-p", port]
        serve = [_program("postgres"), "-D", data, "-k", folder, *address]
        ask = [_program("pg_isready"), "--quiet", *address]
        with running([*serve, *(f"--{s}" for s in _SETTINGS)], Path(folder, "log"), user=user):
            wait_until(lambda: subprocess.call(ask) == 0, "Postgres to start", interval=0.1)
            yield f"postgresql://bench@{LOOPBACK}:{port}/postgres"
