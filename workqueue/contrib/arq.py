"""Runs an arq-style WorkerSettings class."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from workqueue import WorkQueue, current_task
from workqueue.errors import SetupError

_ARQ_DEFAULTS: dict[str, Any] = {
    "functions": (),
    "on_startup": None,
    "on_shutdown": None,
    "max_jobs": 10,
    "job_timeout": 300,
    "max_tries": 5,
    "queue_name": None,
    "burst": False,
}
_INSTEAD = {
    "redis_settings": "REDIS_URL",
    "redis_pool": "REDIS_URL",
    "cron_jobs": "@wq.cron",
    "timezone": "@wq.cron(tz=...)",
    "keep_result": "WORKQUEUE_KEEP_COMPLETED",
    "keep_result_forever": "WORKQUEUE_KEEP_COMPLETED",
    "on_job_start": "@wq.middleware",
    "on_job_end": "@wq.middleware",
    "after_job_end": "@wq.middleware",
    "job_completion_wait": "WORKQUEUE_GRACE",
    "health_check_interval": "GET /health",
    "health_check_key": "GET /health",
    "log_results": "WORKQUEUE_LOG_FILE",
    "retry_jobs": "max_tries",
    "ctx": "on_startup to fill it",
    "allow_abort_jobs": "nothing: any task can be canceled",
    "poll_delay": "nothing: workers are woken",
    "job_serializer": "nothing: tasks are JSON",
    "job_deserializer": "nothing: tasks are JSON",
}

ArqFunction = Callable[..., Coroutine[Any, Any, Any]]


def from_arq_settings(settings_class: type) -> tuple[WorkQueue, bool]:
    """The application, and whether it asks for burst mode."""
    given = {n: getattr(settings_class, n) for n in dir(settings_class) if not n.startswith("_")}
    for name in sorted(given.keys() - _ARQ_DEFAULTS.keys()):
        instead = _INSTEAD.get(name, "a WorkQueue and its settings")
        raise SetupError(f"{settings_class.__name__}.{name} is not supported; use {instead}")
    arq = _ARQ_DEFAULTS | given
    if not arq["functions"]:
        raise SetupError(f"{settings_class.__name__} has no functions, so it would run nothing")
    if type(arq["max_tries"]) is not int or arq["max_tries"] < 1:
        raise SetupError(f"{settings_class.__name__}.max_tries must be a whole number from 1 up")
    queue = arq["queue_name"]
    app = WorkQueue(async_concurrency=arq["max_jobs"], queues={queue: 1} if queue else None)
    shared: dict[str, Any] = {}

    for function in arq["functions"]:
        if not (inspect.iscoroutinefunction(function) and hasattr(function, "__name__")):
            raise SetupError(f"{settings_class.__name__}.functions must hold plain async functions")
        register = app.task(
            name=function.__name__, retries=arq["max_tries"] - 1, timeout=arq["job_timeout"]
        )
        register(_with_context(function, shared))
    if arq["on_startup"]:
        app.on_start(lambda: arq["on_startup"](shared))
    if arq["on_shutdown"]:
        app.on_stop(lambda: arq["on_shutdown"](shared))
    return app, bool(arq["burst"])


def _with_context(function: ArqFunction, shared: dict[str, Any]) -> ArqFunction:
    async def handler(**payload: Any) -> Any:
        task = current_task()
        return await function({**shared, "job_id": task.id, "job_try": task.attempt}, **payload)

    return handler
