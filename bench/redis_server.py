"""A private Redis server, fresh for every run."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.processes import LOOPBACK, free_port, is_listening, running, wait_until
from workqueue.runner.local_redis import server_executable


def server_version() -> str:
    banner = subprocess.check_output([server_executable(), "--version"], text=True)
    return banner.split(" sha=")[0].replace("server v=", "")


@contextmanager
def private_redis(directory: Path) -> Iterator[str]:
    """Yield the URL of an empty server. It saves nothing, so the disk is not measured."""
    port = free_port()
    options = ["--bind", LOOPBACK, "--port", str(port), "--save", "", "--appendonly", "no"]
    with running([str(server_executable()), *options], directory / "redis.log"):
        wait_until(lambda: is_listening(port), "Redis to listen")
        yield f"redis://{LOOPBACK}:{port}/0"
