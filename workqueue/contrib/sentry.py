"""Failed attempts as Sentry events. A worker loads this if the application has imported Sentry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sentry_sdk
from sentry_sdk import flush
from sentry_sdk.integrations import logging as sentry_logging
from sentry_sdk.scope import use_isolation_scope, use_scope

from workqueue import CurrentTask

__all__ = ["flush", "task_scope"]

# Where Sentry makes events of logged errors, these would repeat ours. Sentry 2 has one switch.
for _logger in ("workqueue.task", "django.tasks"):
    getattr(sentry_logging, "ignore_logger_for_events", sentry_logging.ignore_logger)(_logger)


@contextmanager
def task_scope(task: CurrentTask) -> Iterator[Callable[[BaseException], None]]:
    """Keeps what the task tells Sentry to itself. It gives a function that any thread may call."""
    with sentry_sdk.isolation_scope() as scope:
        current = sentry_sdk.get_current_scope()
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()  # or all of a worker's events would share a trace
        scope.set_transaction_name(task.type, "task")
        scope.set_tags({"task_id": task.id, "task_type": task.type, "task_queue": task.queue})
        scope.set_context("task", {"attempt": task.attempt, "retries_left": task.retries})

        def report(error: BaseException) -> None:
            with use_isolation_scope(scope), use_scope(current.fork()) as own:
                own.add_event_processor(_mark_unhandled)
                sentry_sdk.capture_exception(error)

        yield report


def _mark_unhandled(event: Any, _: object) -> Any:
    event["exception"]["values"][-1]["mechanism"] |= {"type": "workqueue", "handled": False}
    return event
