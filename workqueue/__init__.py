"""WorkQueue: a background-task service on Redis that loses no task.

Imports are lazy where `workqueue --help` would otherwise wait for redis and pydantic.
"""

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
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.client.current import CurrentTask, current_task
lazy from workqueue.client.handle import TaskHandle
lazy from workqueue.client.held import HeldTasks
lazy from workqueue.client.submit import OutgoingTask
lazy from workqueue.model.limit import Limit

__version__ = "0.2.0"
__all__ = [
    "Conflict",
    "CurrentTask",
    "HeldTasks",
    "InvalidInput",
    "Limit",
    "OutgoingTask",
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
