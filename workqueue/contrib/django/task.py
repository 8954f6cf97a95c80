"""Django's Task, with WorkQueue's options."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from django import tasks

_DJANGO_FIELDS = {each.name for each in fields(tasks.Task)}
_ATTRIBUTE = "workqueue_options"


def options[F: Callable[..., Any]](**registration: Any) -> Callable[[F], F]:
    """Goes under Django's `@task`, and takes the options of `@wq.task`."""

    def note(function: F) -> F:
        if isinstance(function, tasks.Task):
            raise TypeError("@options goes under @task, not above it")
        setattr(function, _ATTRIBUTE, options_of(function) | registration)
        return function

    return note


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    return dict(getattr(function, _ATTRIBUTE, {}))


@dataclass(frozen=True, slots=True, kw_only=True, init=False)
class Task(tasks.Task):  # type: ignore[type-arg]
    """`call_options` are those that using() was given."""

    call_options: dict[str, Any] = field(default_factory=dict, hash=False)

    def __init__(self, *, call_options: dict[str, Any] | None = None, **given: Any) -> None:
        if own := {name: given.pop(name) for name in given.keys() - _DJANGO_FIELDS}:
            options(**own)(given["func"])  # from Django 6.1, @task passes them on
        object.__setattr__(self, "call_options", call_options or {})
        tasks.Task.__init__(self, **given)

    def using(self, **changes: Any) -> Self:
        changes = {name: value for name, value in changes.items() if value is not None}
        own = {name: changes.pop(name) for name in changes.keys() - _DJANGO_FIELDS}
        return replace(self, **changes, call_options=self.call_options | own)
