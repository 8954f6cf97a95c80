"""The producer: a Flask app that takes JSON tasks over HTTP and pushes them on a Redis list."""

from typing import Any

from workqueue.cli import run_producer


def check_task(task_type: str, payload: dict[str, Any]) -> None:
    """Your rules for what may be queued. Raising ValueError answers 400 with its message."""
    if task_type == "send_email":
        missing = [field for field in ("to", "subject") if payload.get(field) in (None, "")]
        if missing:
            raise ValueError(f"send_email needs {' and '.join(map(repr, missing))} in its payload")


if __name__ == "__main__":
    run_producer(check_task)
