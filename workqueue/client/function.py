"""A registered function, which can be called here or enqueued for a worker."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import update_wrapper
from typing import Any, Unpack

from workqueue.client.arguments import Arguments
from workqueue.client.handle import TaskHandle
from workqueue.client.submit import BY_INDEX, TaskRequest, submit
from workqueue.model.options import Options
from workqueue.model.task import TaskOptions
lazy from workqueue.client.app import WorkQueue


class Enqueuer[**P, R]:
    """Enqueues one function's tasks, with one set of options."""

    def __init__(
        self, app: WorkQueue, name: str, arguments: Arguments, options: TaskOptions
    ) -> None:
        self.name = name
        self._app = app
        self._arguments = arguments
        self._options = options
        self.read_result = arguments.read_result

    def options(self, **options: Unpack[Options]) -> Enqueuer[P, R]:
        given = self._options.model_dump(exclude_none=True) | dict(options)
        return Enqueuer(self._app, self.name, self._arguments, TaskOptions.parse(given))

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        named = self._arguments.by_name(args, kwargs) if args else kwargs
        request = self.request(named, len(args) if self._arguments.keeps_positions else 0)
        (task_id,) = submit(self._app, [request]).ids
        return TaskHandle(self._app.admin, task_id, self.read_result)

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """One task for each mapping of arguments. All are checked before any is queued."""
        ids = submit(self._app, map(self.request, calls), BY_INDEX).ids
        admin, read_result = self._app.admin, self.read_result
        return [TaskHandle(admin, task_id, read_result) for task_id in ids]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        return await asyncio.to_thread(self.enqueue, *args, **kwargs)

    async def aenqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        return await asyncio.to_thread(self.enqueue_many, calls)

    def request(self, named: Mapping[str, Any], positional: int = 0) -> TaskRequest:
        return TaskRequest(self.name, named, self._options, None, "call", positional)


class TaskFunction[**P, R, Returned](Enqueuer[P, R]):
    """`R` is the task's result; `Returned` is what a direct call gives, a coroutine if async."""

    def __init__(
        self, app: WorkQueue, name: str, arguments: Arguments, function: Callable[P, Returned]
    ) -> None:
        update_wrapper(self, function, updated=())
        super().__init__(app, name, arguments, TaskOptions())
        self._function = function

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Returned:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        """It is pickled by name, as a function is, so that multiprocessing can be given it."""
        return str(vars(self)["__qualname__"])
