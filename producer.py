"""The producer: a Flask app that takes JSON tasks over HTTP and pushes them on a Redis list."""

from typing import Any

from flask import Flask

from workqueue import WorkQueue
from workqueue.cli import run_producer
from workqueue.web import mount, read_task

app = Flask(__name__, static_folder=None)
wq = WorkQueue()  # finds Redis by REDIS_URL, in .env or the environment


@wq.check  # so that it applies under gunicorn and in tests too
def check_task(task_type: str, payload: dict[str, Any]) -> None:
    """Your rules for what may be queued. Raising ValueError answers 400 with its message."""
    if task_type == "send_email":
        missing = [field for field in ("to", "subject") if payload.get(field) in (None, "")]
        if missing:
            raise ValueError(f"send_email needs {' and '.join(map(repr, missing))} in its payload")


@app.post("/enqueue")
def enqueue() -> dict[str, str]:
    task = read_task()  # the JSON body: type, payload, retries; a bad one answers 400
    handle = wq.submit(task)  # check_task, then RPUSH onto the list task_queue
    return {"id": handle.id}


mount(app, wq)  # guards /enqueue, and adds the REST API and the dashboard

if __name__ == "__main__":
    run_producer(check_task, app=app)
