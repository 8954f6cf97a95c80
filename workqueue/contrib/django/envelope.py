"""A call of one of Django's tasks, as a payload whose arguments all have names, and back.

Names let a limit have a key, and let any other caller enqueue the task.
"""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from inspect import Parameter, Signature
from itertools import chain, count
from typing import Any, Self

import msgspec

from workqueue import SkipRetry

KEY = "django"

_signature = partial(inspect.signature, annotation_format=Format.STRING)


class Envelope(msgspec.Struct, omit_defaults=True):
    """What the task's metadata says of the call. `args` names those that came by position."""

    args: list[str] = []
    backend: str | None = None
    run_after: datetime | None = None

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> Self:
        try:
            return msgspec.convert(metadata.get(KEY, {}), cls)
        except msgspec.ValidationError as error:
            raise SkipRetry(
                f"metadata.{KEY} is not as Django's backend writes it: {error}"
            ) from None

    def unpack(self, payload: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        kwargs = dict(payload)
        return [kwargs.pop(name) for name in self.args if name in kwargs], kwargs


class Calls:
    """How one function is called."""

    def __init__(self, function: Callable[..., Any], takes_context: bool) -> None:
        # A wrapper may supply some of the function's arguments, so only its own are checked.
        self._bind = partial(
            _signature(function, follow_wrapped=False).bind, *[None] * takes_context
        )
        parameters = list(_signature(function).parameters.values())[takes_context:]
        by_position = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        self._positional = [each.name for each in parameters if each.kind in by_position]
        self._parameters = parameters
        unnamed = (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)
        self._takes_names = not hasattr(function, "__wrapped__") and not any(
            each.kind in unnamed for each in parameters
        )

    def check(self, payload: dict[str, Any]) -> None:
        """For a payload from any caller. Raises TypeError as a call would."""
        if self._takes_names:
            self._bind(**payload)

    def has(self, name: str) -> bool:
        return any(each.name == name or each.kind == each.VAR_KEYWORD for each in self._parameters)

    def handler_signature(self) -> Signature:
        """It takes any payload, unconverted, as Django does. The defaults are for a limit's key."""
        optional = [
            Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default)
            for each in self._parameters
            if each.default is not Parameter.empty
        ]
        return Signature([*optional, Parameter("_others", Parameter.VAR_KEYWORD)])

    def pack(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The payload, and the names in it of `args`. Raises TypeError as a call would."""
        self._bind(*args, **kwargs)
        names = chain(self._positional, (f"args[{n}]" for n in count()))
        named = {name + "/" * (name in kwargs): arg for name, arg in zip(names, args, strict=False)}
        return named | kwargs, list(named)
