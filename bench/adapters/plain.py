"""Plain loop: RPUSH of JSON (many values at once in bulk), and BLPOP on 3 threads unless the row
names a concurrency. It records nothing and loses a task in a crash. Finished: popped and handled.
"""

import json
import threading
from collections.abc import Sequence
from typing import Any

import redis

from bench.adapters import ROOMY_REDIS_URL, SCENARIO, Adapter, concurrency, unsupported
from bench.trial import handlers, tally
from bench.trial.payloads import Data

client: Any = redis.Redis.from_url(ROOMY_REDIS_URL, socket_timeout=None)


def encode(data: Data) -> str:
    return json.dumps({"type": "job", "payload": data})


def work() -> None:
    while True:
        _, task = client.blpop(["task_queue"])
        handlers.run(json.loads(task)["payload"])


class PlainAdapter(Adapter):
    worker_arguments = ("bench.adapters.plain",)

    async def connect(self) -> None:
        unsupported(SCENARIO.keeps_results, "no results")
        unsupported(SCENARIO.retries, "no retries")
        unsupported(SCENARIO.delayed, "no delays")

    async def enqueue(self, data: Data) -> None:
        client.rpush("task_queue", encode(data))

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        client.rpush("task_queue", *map(encode, bulk))

    def finished(self) -> int:
        return min(SCENARIO.backlog - int(client.llen("task_queue")), tally.successes())


ADAPTER = PlainAdapter()

if __name__ == "__main__":
    for _ in range(concurrency(3)):
        threading.Thread(target=work).start()
