"""WorkQueue: a background-task service on Redis that loses no task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workqueue.errors import (
    Conflict,
    InvalidInput,
    RedisUnavailable,
    Retry,
    SkipRetry,
    TaskCanceled,
    TaskFailed,
    TaskNotFound,
    WorkQueueError,
)

if TYPE_CHECKING:
    from workqueue.client.app import WorkQueue
    from workqueue.client.context import CurrentTask, current_task
    from workqueue.client.handle import TaskHandle

__version__ = "0.1.0"
__all__ = [
    "Conflict",
    "CurrentTask",
    "InvalidInput",
    "RedisUnavailable",
    "Retry",
    "SkipRetry",
    "TaskCanceled",
    "TaskFailed",
    "TaskHandle",
    "TaskNotFound",
    "WorkQueue",
    "WorkQueueError",
    "current_task",
]

# Loaded on first use, so that `workqueue --help` does not wait for redis and pydantic.
_LAZY_MODULES = {
    "WorkQueue": "client.app",
    "CurrentTask": "client.context",
    "current_task": "client.context",
    "TaskHandle": "client.handle",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'workqueue' has no attribute {name!r}")
        return getattr(import_module(f"workqueue.{_LAZY_MODULES[name]}"), name)
