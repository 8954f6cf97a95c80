"""The worker: takes tasks from Redis, runs them, retries them and logs them to logs.txt."""

import time
from typing import Any

from workqueue.cli import run_worker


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


if __name__ == "__main__":
    run_worker(process_task)
