"""Enqueueing over HTTP: wrk sends, and the tasks are counted as they arrive in Redis."""

import asyncio
import json
import math
import time
import urllib.request
from pathlib import Path

from bench.adapters import REDIS, SCENARIO, Adapter
from bench.outcome import Outcome
from bench.processes import LOOPBACK, free_port, running, wait_until
from bench.trial import payloads

_CONNECTIONS = 16
_WRK_SCRIPT = """\
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("body.json"):read("*a")
"""


async def enqueue(adapter: Adapter) -> Outcome:
    tasks = [{"type": "noop", "payload": data} for data in payloads.sample(SCENARIO.payload_bytes)]
    if SCENARIO.http_batch:
        path, body = "/api/v1/tasks/batch", json.dumps({"tasks": tasks[: SCENARIO.http_batch]})
    else:
        path, body = "/enqueue", json.dumps(tasks[0])
    Path("body.json").write_text(body)
    Path("post.lua").write_text(_WRK_SCRIPT)

    port = free_port()
    origin = f"http://{LOOPBACK}:{port}"
    duration = math.ceil(SCENARIO.warm_up_seconds + SCENARIO.seconds) + 2
    wrk = ["wrk", "-t1", f"-c{_CONNECTIONS}", f"-d{duration}s", "-s", "post.lua", origin + path]
    with running(adapter.producer_command(), Path("producer.log"), {"PORT_PRODUCER": str(port)}):
        wait_until(lambda: _is_ready(origin), "the producer", interval=0.05)
        with running(wrk, Path("wrk.log")):
            await asyncio.sleep(SCENARIO.warm_up_seconds)
            before, started = REDIS.llen("task_queue"), time.perf_counter()
            await asyncio.sleep(SCENARIO.seconds)
            arrived, elapsed = REDIS.llen("task_queue") - before, time.perf_counter() - started
    if not arrived:
        raise RuntimeError("no task reached Redis")
    return Outcome(arrived / elapsed)


def _is_ready(origin: str) -> bool:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxy.open(f"{origin}/ready", timeout=2).close()
    except OSError:
        return False
    return True
