"""From a function and the options of `@wq.task` to its handler. Every option is checked here."""

import inspect
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BeforeValidator

from workqueue.client.arguments import Arguments
from workqueue.client.registry import Handler, Hook, call_with_arguments, check_keys
from workqueue.errors import InvalidInput, SetupError
from workqueue.model.fields import TaskType
from workqueue.model.limit import MAX_LIMITS_PER_TASK, Limit, LimitSpec
from workqueue.model.options import HandlerOptions
from workqueue.model.task import TaskOptions
from workqueue.model.validation import InputModel

# Together these ride out an outage of a quarter of an hour.
DEFAULT_RETRIES = 10
DEFAULT_BACKOFF = 1.0


class Registration(HandlerOptions, total=False):
    name: str
    process: bool
    retry_on: type[BaseException] | tuple[type[BaseException], ...]
    rate_limit: str
    max_running: int
    key: str
    ordered: bool
    limit: str | Limit | Sequence[str | Limit]


def _as_exceptions(given: Any) -> Any:
    kinds = given if isinstance(given, tuple | list) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise ValueError("must be an exception class, or a tuple of them")
    return kinds


class _Handling(InputModel):
    """The options that are neither a task's nor a limit's."""

    name: TaskType
    process: bool = False
    retry_on: Annotated[tuple[type[BaseException], ...], BeforeValidator(_as_exceptions)] = (
        BaseException,
    )


class _Named(InputModel):
    limit: TaskType


def _read_limits(task_type: str, given: Any, own: LimitSpec | None) -> dict[str, LimitSpec | None]:
    """The decorator's `own` figures are for the one limit that it names, or else for its type."""
    if isinstance(given, str):
        return {_Named.parse({"limit": given}).limit: own}
    limits: dict[str, LimitSpec | None] = {task_type: own} if own else {}
    for each in given if isinstance(given, list | tuple) else filter(None, [given]):
        figures = asdict(each) if isinstance(each, Limit) else {"name": each}
        name = _Named.parse({"limit": figures.pop("name")}).limit
        if name in limits:
            raise InvalidInput(f"it has the limit {name} twice")
        try:
            limits[name] = LimitSpec.parse(figures) if figures else None
        except InvalidInput as error:
            raise error.at(f"limit {name}") from None
    if len(limits) > MAX_LIMITS_PER_TASK:
        raise InvalidInput(f"it may be under {MAX_LIMITS_PER_TASK} limits at most")
    return limits


def make_handler(function: Hook, registration: Registration) -> tuple[str, Arguments, Handler]:
    """Its task type comes first."""
    if not callable(function):
        raise SetupError(f"task options go by name, as in task(name={function!r})")
    if not (inspect.isroutine(inspect.unwrap(function)) and hasattr(function, "__name__")):
        raise SetupError(f"a task must be a function or a method, not {function!r}")
    given: dict[str, Any] = {"retries": DEFAULT_RETRIES, **registration}
    name = given["name"] = given.get("name") or function.__name__
    if unknown := given.keys() - Registration.__annotations__.keys():
        raise SetupError(f"task {name}: @wq.task has no option {min(unknown)}")

    def fields_of(model: type[InputModel]) -> dict[str, Any]:
        return {field: given[field] for field in model.model_fields if field in given}

    try:
        handling = _Handling.parse(fields_of(_Handling))
        options = TaskOptions.parse(fields_of(TaskOptions))
        figures = {
            name: value for name, value in fields_of(LimitSpec).items() if value is not False
        }
        limits = _read_limits(
            name, given.get("limit"), LimitSpec.parse(figures) if figures else None
        )
    except InvalidInput as error:
        raise SetupError(f"task {name}: {error}") from None
    arguments = Arguments(name, function)
    check_keys(name, arguments, list(filter(None, limits.values())))
    if "backoff" not in given:
        options.backoff = DEFAULT_BACKOFF
    is_async = inspect.iscoroutinefunction(function)
    handler = Handler(
        call=call_with_arguments(function, arguments),
        pool="process" if handling.process else "async" if is_async else "thread",
        options=options,
        arguments=arguments,
        limits=limits,
        retry_on=handling.retry_on,
    )
    return name, arguments, handler
