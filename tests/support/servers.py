import os
import random
import socket
import subprocess
from functools import cache

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.waiting import eventually
from workqueue.runner.local_redis import drop_torn_transaction, server_executable
from workqueue.worker.parent_death import start_program

_ports = random.SystemRandom()
_handed_out = set()


def free_port():
    """Below the range that the kernel gives to outgoing connections, so it stays free."""
    offset = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8
    while True:
        port = _ports.randrange(10_000 + offset, 32_000, 8)
        if port in _handed_out:
            continue
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        _handed_out.add(port)
        return port


@cache
def executable():
    return str(server_executable())


class RedisServer:
    """A private server. With `durable`, what it has answered for outlives kill()."""

    def __init__(self, folder, *flags, durable=False, password=None):
        self.port = free_port()
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=password, protocol=2, retry=Retry(NoBackoff(), 1)
        )
        self.folder = folder / f"redis-{self.port}"
        self.folder.mkdir(parents=True)
        self.flags = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.flags += ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        self.flags += ["--requirepass", password] if password else []
        self.flags += map(str, flags)
        self.process = None

    def start(self):
        drop_torn_transaction(self.folder)  # as before `workqueue redis` starts one
        with (self.folder / "server.log").open("ab") as log:
            self.process = start_program(
                [executable(), *self.flags], cwd=self.folder, stdout=log, stderr=subprocess.STDOUT
            )
        eventually(self.answers, explain=(self.folder / "server.log").read_text)
        return self

    def answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.client.close()
