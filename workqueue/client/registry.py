"""What an application has registered: handlers, schedules and hooks."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workqueue.client.arguments import Arguments
from workqueue.errors import InvalidInput, SetupError
from workqueue.model.jsontext import load_json, write_json
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskOptions
from workqueue.model.text import one_line
from workqueue.store.protocol import Entry, Pool

logger = logging.getLogger("workqueue")

ProcessTask = Callable[[str, dict[str, Any]], Any]
CheckTask = Callable[[str, dict[str, Any]], object]
Hook = Callable[..., Any]

_FALLBACK_OPTIONS = TaskOptions.parse({"retries": 0, "backoff": 0})


@dataclass(frozen=True, slots=True)
class Handler:
    """`limits` are by name. One that has None gets its figures from another handler."""

    call: Callable[[Entry], Any]
    pool: Pool
    options: TaskOptions
    arguments: Arguments | None = None
    limits: dict[str, LimitSpec | None] = field(default_factory=dict)
    retry_on: tuple[type[BaseException], ...] = (BaseException,)


def name_of(function: Hook) -> str:
    return getattr(function, "__name__", repr(function))


class Misfit(InvalidInput):
    """A payload that this worker's function does not take. The next worker's may differ."""


def call_with_arguments(function: Hook, arguments: Arguments) -> Callable[[Entry], Any]:
    def call(entry: Entry) -> Any:
        try:
            named = arguments.from_payload(bytes(entry.payload), entry.set_fields)
        except InvalidInput as error:
            raise Misfit(str(error)) from None
        if entry.positional:
            return function(*arguments.take_positional(named, entry.positional), **named)
        return function(**named)

    return call


def fallback_handler(process_task: ProcessTask) -> Handler:
    return Handler(
        lambda entry: process_task(entry.type, load_json(entry.payload)),
        "async" if inspect.iscoroutinefunction(process_task) else "thread",
        _FALLBACK_OPTIONS,
    )


def check_keys(task_type: str, arguments: Arguments | None, limits: list[LimitSpec]) -> None:
    for limit in limits:
        if limit.key and arguments and not arguments.has(limit.key):
            raise SetupError(f"task {task_type}: key={limit.key!r} is not one of its arguments")
    if sum(limit.ordered for limit in limits) > 1:
        raise SetupError(f"task {task_type}: only one of its limits can be ordered")


def _refuse_empty_type(_: Entry) -> None:
    raise ValueError("task type is empty")


@dataclass
class Registry:
    """Once it `is_served`, a worker has read it, and passes over what is added."""

    handlers: dict[str, Handler] = field(default_factory=dict)
    fallback: Handler | None = None
    check_task: CheckTask | None = None
    schedules: dict[str, ScheduleSpec] = field(default_factory=dict)
    queues: list[str] = field(default_factory=list)
    on_enqueue: list[Hook] = field(default_factory=list)
    on_start: list[Hook] = field(default_factory=list)
    on_stop: list[Hook] = field(default_factory=list)
    on_failure: list[Hook] = field(default_factory=list)
    middleware: list[Hook] = field(default_factory=list)
    is_served: bool = False

    def handler_for_other_types(self) -> Handler:
        # Refusing needs no pool of its own, which would only claim past the others' tasks.
        pools = {handler.pool for handler in self.handlers.values()}
        pool: Pool = "thread" if "thread" in pools or not pools else min(pools)
        return self.fallback or Handler(_refuse_empty_type, pool, _FALLBACK_OPTIONS)

    def add(self, task_type: str, handler: Handler) -> None:
        if task_type in self.handlers:
            raise SetupError(f"two handlers are named {task_type}; give one a name= of its own")
        self._warn_if_late(f"the task {task_type}")
        self.handlers[task_type] = handler

    def add_schedule(self, schedule: ScheduleSpec) -> None:
        """It takes its task's name; a task's further schedules are `name.2` and so on."""
        task_type = schedule.task.type
        self._warn_if_late(f"the schedule {task_type}")
        earlier = sum(known.task.type == task_type for known in self.schedules.values())
        self.schedules[f"{task_type}.{earlier + 1}" if earlier else task_type] = schedule

    def _warn_if_late(self, subject: str) -> None:
        """Not an error, since a handler may import a module only to enqueue its tasks."""
        if self.is_served:
            logger.warning(
                "This worker does not run %s, which was registered after it had started: import "
                "that module with the application, or in an on_start hook",
                one_line(subject),
            )

    def verify(self) -> None:
        """Raise now what would otherwise go wrong at some task's first attempt."""
        for handler in self.handlers.values():
            if handler.arguments:
                _ = handler.arguments.adapter
        for name, schedule in self.schedules.items():
            if arguments := self.handlers[schedule.task.type].arguments:
                try:
                    arguments.from_payload(write_json(schedule.task.payload, "payload"))
                except InvalidInput as error:
                    raise SetupError(f"schedule {name}: {error}") from None
        self.limits()

    def limits(self) -> dict[str, dict[str, LimitSpec]]:
        """For each type, the figures of its limits, by name."""
        figures: dict[str, LimitSpec] = {}
        for name, spec in (*handler.limits.items() for handler in self.handlers.values()):
            if spec and figures.setdefault(name, spec) != spec:
                raise SetupError(f"the tasks that share the limit {name} give different figures")
        limits = {}
        for task_type, handler in self.handlers.items():
            if undefined := handler.limits.keys() - figures.keys():
                raise SetupError(
                    f"no task gives the limit {min(undefined)} a rate_limit, max_running or key"
                )
            limits[task_type] = {name: figures[name] for name in handler.limits}
            ordered = [spec for spec in limits[task_type].values() if spec.ordered]
            check_keys(task_type, handler.arguments, ordered)
        return limits

    def check_override(self, name: str, spec: LimitSpec) -> None:
        """For an operator's limit, as far as the handlers are known here."""
        for task_type, handler in self.handlers.items():
            is_limited = name == task_type or name in handler.limits
            if (
                is_limited
                and spec.key
                and handler.arguments
                and not handler.arguments.has(spec.key)
            ):
                raise InvalidInput(f"key {spec.key!r} is not one of the arguments of {task_type}")

    def is_ordered(self, task_type: str) -> bool:
        names = self.handlers[task_type].limits if task_type in self.handlers else ()
        specs = (handler.limits.get(name) for name in names for handler in self.handlers.values())
        return any(spec and spec.ordered for spec in specs)
