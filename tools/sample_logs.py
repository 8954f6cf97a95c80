"""Writes sample-logs.txt by running the two scripts against a private Redis."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from redis import Redis

from bench.processes import free_port
from workqueue.runner.local_redis import is_listening, local_server

ROOT = Path(__file__).resolve().parent.parent
_HOST = "127.0.0.1"
_POSTED: list[dict[str, Any]] = [
    {
        "type": "send_email",
        "retries": 3,
        "payload": {"to": "alice@example.com", "subject": "Welcome"},
    },
    {"type": "resize_image", "payload": {"new_x": 640, "new_y": 480}},
    {"type": "generate_pdf", "retries": 1},
    {"type": "nope", "retries": 2},
]
# The producer refuses an empty type, so this goes straight to Redis.
_PUSHED = {"type": "", "retries": 1, "payload": {}}


def _post_all(environment: dict[str, str], port: int) -> None:
    with subprocess.Popen([sys.executable, ROOT / "producer.py"], env=environment) as producer:
        try:
            while producer.poll() is None and not is_listening(_HOST, port):
                time.sleep(0.05)
            for task in _POSTED:
                connection = HTTPConnection(_HOST, port)
                connection.request("POST", "/enqueue", json.dumps(task))
                print(connection.getresponse().read().decode(), end="")
        finally:
            producer.terminate()


def capture() -> str:
    redis_port, port = free_port(), free_port()
    environment = os.environ | {
        "REDIS_URL": f"redis://{_HOST}:{redis_port}",
        "PORT_PRODUCER": str(port),
        "WORKQUEUE_CONCURRENCY": "1",  # so that the lines come in the same order every time
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        local_server(_HOST, redis_port, None),
    ):
        _post_all(environment, port)
        Redis(_HOST, redis_port).rpush("task_queue", json.dumps(_PUSHED))
        subprocess.run([sys.executable, ROOT / "worker.py", "--burst"], env=environment, check=True)
        return Path("logs.txt").read_text()


if __name__ == "__main__":
    (ROOT / "sample-logs.txt").write_text(capture())
