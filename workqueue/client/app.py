"""WorkQueue: where an application registers its handlers and enqueues its tasks."""

import asyncio
import inspect
import pkgutil
from annotationlib import Format
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, Unpack, overload

from workqueue.admin import Admin
from workqueue.client.function import TaskFunction
from workqueue.client.handle import TaskHandle
from workqueue.client.held import Hold, asubmit_or_hold, submit_or_hold
from workqueue.client.registration import Registration, make_handler
from workqueue.client.registry import (
    CheckTask,
    Hook,
    ProcessTask,
    Registry,
    fallback_handler,
    name_of,
)
from workqueue.client.submit import BY_INDEX, TaskRequest
from workqueue.errors import InvalidInput, SetupError
from workqueue.model.counters import Counters
from workqueue.model.health import Stall
from workqueue.model.options import CallOptions
from workqueue.model.schedule import ScheduleSpec
from workqueue.settings import Settings, load_settings
from workqueue.store import Connect, Store

type Payload = Mapping[str, Any]

_SQLALCHEMY = "workqueue.contrib.sqlalchemy:hold_in"


class TaskDecorator(Protocol):
    @overload
    def __call__[**P, R](
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> TaskFunction[P, R, Coroutine[Any, Any, R]]: ...
    @overload
    def __call__[**P, R](self, function: Callable[P, R], /) -> TaskFunction[P, R, R]: ...


def _taking(hook: Hook, *parameters: str) -> Hook:
    """Refuse a hook now, rather than when it is first needed."""
    try:
        inspect.signature(hook, follow_wrapped=False, annotation_format=Format.STRING).bind(
            *parameters
        )
    except TypeError:
        raise SetupError(f"the hook {name_of(hook)} must take ({', '.join(parameters)})") from None
    except ValueError:
        pass  # Some built-in functions have no signature.
    return hook


class WorkQueue:
    """Settings come from the environment, or as arguments. They are read on first use."""

    source_of_overrides = "the arguments"
    runs_one_at_a_time = False  # in a worker: for handlers that share a test's database connection

    def __init__(
        self, redis_url: str | None = None, *, config: str | Path | None = None, **settings: Any
    ) -> None:
        self.registry = Registry()
        self.counters = Counters()
        self.find_stall: Callable[[], Stall | None] = lambda: None  # a worker sets its own
        self._defaults: dict[str, Any] = {}
        self._config: Path | None = None
        self._overrides: dict[str, Any] = {}
        self._connect: Connect | None = None
        self.configure(config=config, redis_url=redis_url, **settings)

    def configure(self, *, config: str | Path | None = None, **settings: Any) -> None:
        """Override settings. Those given as None stay as they are."""
        try:
            self._overrides |= Settings.tidy_names(settings)
        except ValueError as error:
            raise SetupError(f"bad setting: {error}") from None
        self._config = Path(config) if config else self._config
        self.close()

    def set_defaults(self, **settings: Any) -> None:
        """Settings that every other source overrides, as a script's are."""
        self._defaults = settings
        self.close()

    def connect_with(self, connect: Connect | None) -> None:
        """Use connections from `connect`, not REDIS_URL. This is how the test fixture works."""
        self._connect = connect
        self.close()

    def close(self) -> None:
        """Close the connections. Later calls read the settings again and reconnect."""
        if "store" in vars(self):
            self.store.close()
        for name in ("settings", "store", "admin"):
            vars(self).pop(name, None)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(
            self._config, self._defaults, self.source_of_overrides, **self._overrides
        )

    @cached_property
    def store(self) -> Store:
        # Threads that race to make it must share one, or each would have its own connections.
        store: Store = vars(self).setdefault("store", Store(self.settings, self._connect))
        return store

    @cached_property
    def admin(self) -> Admin:
        return Admin(self.store, self.settings)

    @overload
    def task[**P, R](
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> TaskFunction[P, R, Coroutine[Any, Any, R]]: ...
    @overload
    def task[**P, R](self, function: Callable[P, R], /) -> TaskFunction[P, R, R]: ...
    @overload
    def task(self, /, **registration: Unpack[Registration]) -> TaskDecorator: ...
    def task(self, function: Hook | None = None, /, **registration: Unpack[Registration]) -> Any:
        """Register a function as the handler for the task type of its name."""
        if function is None:
            return lambda function: self._register(function, registration)
        return self._register(function, registration)

    def cron(
        self,
        expression: str | None = None,
        /,
        *,
        every: float | timedelta | None = None,
        tz: str = "UTC",
        overlap: bool = False,
        payload: Mapping[str, Any] | None = None,
        **registration: Unpack[Registration],
    ) -> TaskDecorator:
        """Register a function as a task, and enqueue it on a schedule."""
        if callable(expression):
            raise SetupError('cron needs a time, as in cron("0 9 * * *") or cron(every=30)')

        def declare(function: Any) -> Any:
            task = function
            if not isinstance(function, TaskFunction):
                task = self._register(function, registration)
            elif registration:
                raise SetupError(f"task {task.name} is registered; give its options in one place")
            options = self.registry.handlers[task.name].options
            enqueued = {"type": task.name, "payload": payload}
            enqueued |= {"queue": options.queue, "priority": options.priority}
            timing = {"cron": expression, "every": every, "tz": tz, "overlap": overlap}
            try:
                schedule = ScheduleSpec.parse({**timing, "task": enqueued})
            except InvalidInput as error:
                raise SetupError(f"schedule {task.name}: {error}") from None
            self.registry.add_schedule(schedule)
            return task

        return declare

    def fallback[F: ProcessTask](self, process_task: F) -> F:
        """Register `process_task(task_type, payload)` for every type that has no handler."""
        self.registry.fallback = fallback_handler(_taking(process_task, "task_type", "payload"))
        return process_task

    def check[F: CheckTask](self, check_task: F) -> F:
        """Call `check_task(task_type, payload)` on each enqueue. A ValueError refuses the task."""
        self.registry.check_task = _taking(check_task, "task_type", "payload")
        return check_task

    def on_enqueue[F: Hook](self, hook: F) -> F:
        """Call `hook(task)` for each task that is enqueued. It may change `task.metadata`."""
        if inspect.iscoroutinefunction(hook):
            raise SetupError(f"the hook {name_of(hook)} must not be async, since enqueue() is not")
        self.registry.on_enqueue.append(_taking(hook, "task"))
        return hook

    def on_start[F: Hook](self, hook: F) -> F:
        """Call `hook()` in each worker and child process before its first task."""
        self.registry.on_start.append(_taking(hook))
        return hook

    def on_stop[F: Hook](self, hook: F) -> F:
        """Call `hook()` in each worker and child process that stops in good order."""
        self.registry.on_stop.append(_taking(hook))
        return hook

    def on_failure[F: Hook](self, hook: F) -> F:
        """Call `hook(task, error)` when a task fails for good."""
        self.registry.on_failure.append(_taking(hook, "task", "error"))
        return hook

    def middleware[F: Hook](self, around: F) -> F:
        """Wrap every attempt in `around(task)`, a generator that yields once."""
        if not (inspect.isgeneratorfunction(around) or inspect.isasyncgenfunction(around)):
            raise SetupError(
                f"middleware {name_of(around)} must be a plain generator, "
                "which yields to let the task run"
            )
        self.registry.middleware.append(_taking(around, "task"))
        return around

    def enqueue(
        self, task_type: str, payload: Payload | None = None, **options: Unpack[CallOptions]
    ) -> TaskHandle[Any]:
        on_commit = options.pop("on_commit", None)
        task = TaskRequest.parse({**options, "type": task_type, "payload": payload})
        return self.submit(task, on_commit=on_commit)

    def submit(self, task: TaskRequest, *, on_commit: object = None) -> TaskHandle[Any]:
        """Check and enqueue a task that has been read already, as by web.read_task()."""
        return submit_or_hold(self, [task], None, on_commit)[0]

    def enqueue_many(
        self, tasks: Iterable[Mapping[str, Any]], *, on_commit: object = None
    ) -> list[TaskHandle[Any]]:
        """Each mapping has a task's fields. All are checked before any is queued."""
        return submit_or_hold(self, map(TaskRequest.parse, tasks), BY_INDEX, on_commit)

    async def aenqueue(
        self, task_type: str, payload: Payload | None = None, **options: Unpack[CallOptions]
    ) -> TaskHandle[Any]:
        on_commit = options.pop("on_commit", None)
        task = TaskRequest.parse({**options, "type": task_type, "payload": payload})
        return await asubmit_or_hold(self, task, on_commit)

    async def aenqueue_many(
        self, tasks: Iterable[Mapping[str, Any]], *, on_commit: object = None
    ) -> list[TaskHandle[Any]]:
        enqueue = partial(self.enqueue_many, tasks, on_commit=on_commit)
        return await self.call_async(enqueue, on_commit)

    # Django's WorkQueue overrides the next four.

    def may_be_in_transaction(self, on_commit: object) -> bool:
        """For a coroutine, whose transaction may be on another thread."""
        return on_commit is not None and on_commit is not False

    def find_transaction(self, on_commit: object) -> Hold | None:
        """What holds an enqueue's tasks until a commit, if anything does."""
        if on_commit is None or on_commit is False:
            return None
        if not any(kind.__module__.startswith("sqlalchemy.") for kind in type(on_commit).__mro__):
            raise InvalidInput("on_commit must be False, or a SQLAlchemy session")
        hold: Hold = pkgutil.resolve_name(_SQLALCHEMY)(on_commit)
        return hold

    async def call_async[T](self, enqueue: Callable[[], T], on_commit: object) -> T:
        # A session may belong to the caller's thread, and holding a task waits for nothing.
        return enqueue() if on_commit else await asyncio.to_thread(enqueue)

    def under_test(self) -> AbstractContextManager[object]:
        """A FakeQueue is inside this for as long as it lasts."""
        return nullcontext()

    def handle(self, task_id: str) -> TaskHandle[Any]:
        """A handle for a task whose id is known."""
        return TaskHandle(self.admin, task_id)

    def _register(self, function: Hook, registration: Registration) -> TaskFunction[..., Any, Any]:
        name, arguments, handler = make_handler(function, registration)
        self.registry.add(name, handler)
        return TaskFunction(self, name, arguments, function)
