"""A registered function, which can be called here or enqueued for a worker."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial, update_wrapper
from typing import Any, Unpack

from workqueue.client.arguments import Arguments
from workqueue.client.handle import TaskHandle
from workqueue.client.held import asubmit_or_hold, submit_or_hold
from workqueue.client.submit import BY_INDEX, TaskRequest
from workqueue.model.options import CallOptions
from workqueue.model.task import TaskOptions
lazy from workqueue.client.app import WorkQueue


class Enqueuer[**P, R]:
    """Enqueues one function's tasks, with one set of options."""

    def __init__(
        self,
        app: WorkQueue,
        name: str,
        arguments: Arguments,
        options: TaskOptions,
        on_commit: object = None,
    ) -> None:
        self._on_commit = on_commit
        self.name = name
        self._app = app
        self._arguments = arguments
        self._options = options
        self.read_result = arguments.read_result

    def options(self, **options: Unpack[CallOptions]) -> Enqueuer[P, R]:
        on_commit = options.pop("on_commit", self._on_commit)
        given = self._options.model_dump(exclude_none=True) | dict(options)
        return Enqueuer(self._app, self.name, self._arguments, TaskOptions.parse(given), on_commit)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        request = self._request_for(args, kwargs)
        return submit_or_hold(self._app, [request], None, self._on_commit, self.read_result)[0]

    def enqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        """One task for each mapping of arguments. All are checked before any is queued."""
        requests = map(self.request, calls)
        return submit_or_hold(self._app, requests, BY_INDEX, self._on_commit, self.read_result)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> TaskHandle[R]:
        request = self._request_for(args, kwargs)
        return await asubmit_or_hold(self._app, request, self._on_commit, self.read_result)

    async def aenqueue_many(self, calls: Iterable[Mapping[str, Any]]) -> list[TaskHandle[R]]:
        return await self._app.call_async(partial(self.enqueue_many, calls), self._on_commit)

    def request(self, named: Mapping[str, Any], positional: int = 0) -> TaskRequest:
        return TaskRequest(self.name, named, self._options, is_call=True, positional=positional)

    def _request_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TaskRequest:
        named = self._arguments.by_name(args, kwargs) if args else kwargs
        return self.request(named, len(args) if self._arguments.keeps_positions else 0)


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
