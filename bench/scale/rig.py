"""A private Redis with a client, and the means to start processes on it and to time things."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from redis import Redis

from bench.processes import LOOPBACK, REPOSITORY, free_port, is_listening, running, wait_until
from bench.redis_server import private_redis
from workqueue import WorkQueue

Figures = Iterator[tuple[str, str]]

MILLION = 1_000_000
_TARGET = "bench.scale.jobs:wq"
_FILL_STEP = 20_000


class Rig:
    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self.wq = WorkQueue(url)
        self.redis: Any = Redis.from_url(url, socket_timeout=60)
        self.environment = {"REDIS_URL": url, "PORT_WORKER": "off", "PYTHONPATH": str(REPOSITORY)}
        self.redis.config_set("slowlog-log-slower-than", 1000)
        self.redis.config_set("slowlog-max-len", 100_000)

    def clear(self) -> None:
        self.redis.execute_command("FLUSHALL", "SYNC")
        self.redis.slowlog_reset()
        self.redis.config_resetstat()

    def fill(self, count: int, task_type: str = "send_email", **options: Any) -> None:
        for start in range(0, count, _FILL_STEP):
            self.wq.enqueue_many(
                {"type": task_type, "retries": 0, "payload": _payload(task_type, n), **options}
                for n in range(start, min(start + _FILL_STEP, count))
            )

    def count(self, field: str) -> int:
        return sum(getattr(queue, field) for queue in self.wq.admin.queue_stats(with_ages=False))

    def wait_for(self, field: str, count: int) -> None:
        what = f"{count} {field}"
        wait_until(lambda: self.count(field) >= count, what, timeout=600, interval=0.02)

    @contextmanager
    def worker(self, *flags: str, **variables: str) -> Iterator[psutil.Process]:
        command = [sys.executable, "-m", "workqueue", "worker", _TARGET, *flags]
        with running(command, self.folder / "worker.log", self.environment | variables) as pid:
            wait_until(self.wq.admin.workers, "the worker", timeout=120)
            worker = psutil.Process(pid)
            yield worker
            worker.terminate()
            wait_until(lambda: not self.wq.admin.workers(), "the worker to leave", timeout=60)
        for log in ("logs.txt", "worker.log"):
            (self.folder / log).unlink()

    @contextmanager
    def producer(self) -> Iterator[str]:
        port = free_port()
        command = [sys.executable, "-m", "workqueue", "producer", "--port", str(port)]
        with running(command, self.folder / "producer.log", self.environment):
            wait_until(lambda: is_listening(port), "the producer")
            yield f"http://{LOOPBACK}:{port}"

    def redis_cpu_seconds(self) -> float:
        cpu = self.redis.info("cpu")
        return float(cpu["used_cpu_sys"] + cpu["used_cpu_user"])

    def longest_command(self) -> str:
        """Since it was last asked."""
        durations = [entry[2] for entry in self.redis.execute_command("SLOWLOG", "GET", -1)]
        self.redis.slowlog_reset()
        return f"longest command {max(durations) / 1000:.0f} ms" if durations else "all under 1 ms"


def _payload(task_type: str, number: int) -> dict[str, Any]:
    if task_type == "send_email":
        return {"to": f"user{number}@example.com", "subject": "Welcome"}
    return {"n": number}


@contextmanager
def rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, private_redis(Path(folder)) as url:
        yield Rig(Path(folder), url)


def seconds_for(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_ms(action: Callable[[], object], runs: int) -> float:
    return 1000 * statistics.median(seconds_for(action) for _ in range(runs))
