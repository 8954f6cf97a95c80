"""Plain Flask view: parses the JSON body and RPUSHes it, under `app.run()`. Counted: in Redis."""

import json
import os
import sys

from flask import Flask, request

from bench.adapters import REDIS, Adapter
from bench.processes import LOOPBACK

app = Flask(__name__)


@app.post("/enqueue")
def enqueue() -> dict[str, str]:
    REDIS.rpush("task_queue", json.dumps(request.get_json()))
    return {"status": "queued"}


@app.get("/ready")
def ready() -> str:
    return "ready"


class FlaskAdapter(Adapter):
    def producer_command(self) -> list[str]:
        return [sys.executable, "-m", __name__]


ADAPTER = FlaskAdapter()

if __name__ == "__main__":
    app.run(LOOPBACK, int(os.environ["PORT_PRODUCER"]))
