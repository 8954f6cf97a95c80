"""The worker: takes tasks from Redis, runs them, retries them and logs them to logs.txt."""

import time
from typing import Any

from flask import Flask

from workqueue import WorkQueue
from workqueue.cli import run_worker
from workqueue.web import mount_metrics

app = Flask(__name__, static_folder=None)
wq = WorkQueue()  # finds Redis by REDIS_URL, in .env or the environment


@wq.fallback  # it gets every type that has no @wq.task function
def process_task(task_type: str, payload: dict[str, Any]) -> None:
    """Run one task. Raising makes the attempt fail. A new type is one more `elif`."""
    if task_type == "send_email":
        time.sleep(2)
        print(f"Sending email to {payload['to']!r} with subject {payload['subject']!r}")
    elif task_type == "resize_image":
        print(f"Resizing image to new_x={payload['new_x']!r}, new_y={payload['new_y']!r}")
    elif task_type == "generate_pdf":
        print("Generating pdf...")
    elif task_type == "":
        raise ValueError("task type is empty")
    else:
        raise ValueError(f"unsupported task type: {task_type}")


@app.get("/metrics")
def metrics() -> dict[str, int]:
    with wq.counters.lock:  # the worker holds it while it counts attempts
        done, failed = wq.counters.done, wq.counters.failed
    return {
        "total_jobs_in_queue": wq.admin.count_pending(),
        "jobs_done": done,
        "jobs_failed": failed,
    }


mount_metrics(app, wq)  # guards /metrics, and adds the health checks

if __name__ == "__main__":
    # Waits in BLPOP until task_queue has a task, and runs process_task on one of three threads.
    # Each attempt is counted and gets a line in logs.txt. A failed one is retried, if it may be.
    run_worker(process_task, app=app, threads=3, log_file="logs.txt")
