"""A registered function, which can be called here or enqueued for a worker."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

from workqueue.client.arguments import Arguments
from workqueue.client.handle import TaskHandle
from workqueue.client.tracing import current_traceparent
from workqueue.errors import InvalidInput
from workqueue.model.task import TaskOptions
from workqueue.store import NewTask, draft_task

if TYPE_CHECKING:
    from workqueue.client.app import WorkQueue

P = ParamSpec("P")
R = TypeVar("R")
Returned = TypeVar("Returned")


class Options(TypedDict, total=False):
    retries: int | None
    id: str | None
    queue: str | None
    delay: float | timedelta | None
    run_at: datetime | str | None
    backoff: float | timedelta | None
    timeout: float | timedelta | None
    unique: str | None
    metadata: dict[str, Any] | None
    depends_on: Sequence[TaskHandle[Any] | str] | None


def with_parent_ids(fields: Mapping[str, Any]) -> dict[str, Any]:
    parents = fields.get("depends_on")
    if not isinstance(parents, list | tuple):
        return dict(fields)
    ids = [parent.id if isinstance(parent, TaskHandle) else parent for parent in parents]
    return {**fields, "depends_on": ids}


class Enqueuer(Generic[P, R]):
    """Enqueues one function's tasks, with one set of options."""

    def __init__(
        self, app: "WorkQueue", name: str, arguments: Arguments, options: TaskOptions
    ) -> None:
        self.name = name
        self._app = app
        self._arguments = arguments
        self._options = options
        self._registered = app.registry.handlers[name].options

    def options(self, **options: Unpack[Options]) -> "Enqueuer[P, R]":
        given = self._options.model_dump(exclude_none=True) | with_parent_ids(options)
        return Enqueuer(self._app, self.name, self._arguments, TaskOptions.parse(given))

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        named = self._arguments.by_name(args, kwargs) if args else kwargs
        enqueued = self._app.store.tasks.enqueue_one(self._draft(named, current_traceparent()))
        return TaskHandle(self._app.admin, enqueued.ids[0], self._arguments.read_result)

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """One task for each mapping of arguments. All are checked before any is queued."""
        trace = current_traceparent()
        tasks: list[NewTask] = []
        for named in calls:
            try:
                tasks.append(self._draft(named, trace))
            except InvalidInput as error:
                raise error.at(len(tasks)) from None
        admin, read_result = self._app.admin, self._arguments.read_result
        ids = self._app.store.tasks.enqueue(tasks, atomic=False).ids
        return [TaskHandle(admin, task_id, read_result) for task_id in ids]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        return await asyncio.to_thread(self.enqueue, *args, **kwargs)

    async def aenqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        return await asyncio.to_thread(self.enqueue_many, calls)

    def _draft(self, named: Mapping[str, Any], trace: str | None) -> NewTask:
        payload = self._arguments.to_payload(named)
        return draft_task(self.name, payload, self._options, self._registered, trace)


class TaskFunction(Enqueuer[P, R], Generic[P, R, Returned]):
    """`R` is the task's result; `Returned` is what a direct call gives, a coroutine if async."""

    def __init__(
        self, app: "WorkQueue", name: str, arguments: Arguments, function: Callable[P, Returned]
    ) -> None:
        update_wrapper(self, function, updated=())
        super().__init__(app, name, arguments, TaskOptions())
        self._function = function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Returned:
        return self._function(*args, **kwargs)
