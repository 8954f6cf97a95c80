"""A private Redis and a project folder, on loopback, that are gone when the trial ends."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from tests.support.project import Program, Project
from tests.support.servers import RedisServer, free_port
from workqueue.settings import is_setting

APPLICATION = "chaos.handlers:wq"


class Rig:
    def __init__(self, folder: Path, *redis_flags: str) -> None:
        self.folder = folder
        self.redis = RedisServer(folder, *redis_flags)
        self.project = Project(folder, self.redis.url)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.has_passed = False

    def start_producer(self, **variables: object) -> Program:
        producer: Program = self.project.start(
            "producer.py", port=self.port, PORT_PRODUCER=self.port, **variables
        )
        return producer

    def start_worker(self, application: str = APPLICATION, **variables: object) -> Program:
        worker: Program = self.project.worker(application, wait=False, **variables)
        return worker

    def count(self, *states: str) -> int:
        queues = self.project.wq.admin.queue_stats(with_ages=False)
        return sum(getattr(queue, state) for queue in queues for state in states)

    def describe(self) -> str:
        info = self.redis.client.info("server")
        name = "Valkey" if "valkey_version" in info else "Redis"
        version, python = info[f"{name.lower()}_version"], sys.version.split()[0]
        return f"{name} {version}, Python {python}, {os.cpu_count()} cores"


@contextmanager
def new_rig(*redis_flags: str) -> Iterator[Rig]:
    """Its files are kept for a post-mortem unless `has_passed` is set."""
    for name in filter(is_setting, list(os.environ)):
        del os.environ[name]
    # A frozen worker would not follow a parent that ended without cleaning up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    rig = Rig(Path(tempfile.mkdtemp(prefix="workqueue-chaos-")), *redis_flags)
    try:
        with ExitStack() as stack:
            stack.enter_context(chdir(rig.folder))  # away from the developer's .env
            stack.callback(rig.redis.kill)
            stack.callback(rig.project.close)
            rig.redis.start()
            yield rig
    finally:
        if rig.has_passed:
            shutil.rmtree(rig.folder)
        else:
            print(f"The logs and Redis's data are in {rig.folder}", file=sys.stderr)
