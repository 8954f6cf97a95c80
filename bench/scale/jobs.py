"""The handlers of the scale studies."""

import os
import time
from typing import Any

from workqueue import WorkQueue, current_task

wq = WorkQueue()


@wq.fallback
def process_task(task_type: str, payload: dict[str, Any]) -> Any:
    if task_type == "fail":
        raise RuntimeError(f"cause {'abcdefghij'[payload['n'] % 10]} for order {payload['n']}")
    if task_type == "clock":
        return time.time()
    if task_type == "gather":
        return len(current_task().parents)
    if task_type == "hibernate":
        current_task().step("before", str, payload["n"])
        return current_task().sleep("winter", 86_400)
    if task_type == "map":
        return len(current_task().map("all", "clock", [{}] * payload["n"]))
    if task_type == "sleep":
        time.sleep(payload["seconds"])
        return os.getpid()
    return None
