"""The parameters that a function really takes, seen through its decorators, and their types."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce
from inspect import Parameter, Signature
from operator import or_
from types import GenericAlias, SimpleNamespace
from typing import Any, NamedTuple, Union, Unpack, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError

from workqueue.client.codec import adapter_for, is_plain

_PASSES_ALL_ON = inspect.signature(lambda *args, **kwargs: None)


class Parameters(NamedTuple):
    """Those `behind_wrapper` are reached through its **kwargs, so it may supply them itself.

    It `takes_positions` unless one of its wrappers lacks *args.
    """

    named: list[Parameter]
    catch_all: Parameter | None
    unnamed: list[Parameter]
    behind_wrapper: set[str]
    returns: Any
    takes_positions: bool = True


def _own_signature(function: Callable[..., Any]) -> Signature:
    try:
        return inspect.signature(
            function, follow_wrapped=False, annotation_format=Format.FORWARDREF
        )
    except ValueError:  # a wrapper written in C, such as lru_cache's
        return _PASSES_ALL_ON


def read_parameters(function: Callable[..., Any]) -> Parameters:
    if inspect.ismethod(function):
        found = read_parameters(function.__func__)
        return found._replace(named=found.named[1:], unnamed=_without_self(found))
    signature = _own_signature(function)
    own = list(signature.parameters.values())
    named = [each for each in own if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    catch_all = next((each for each in own if each.kind == each.VAR_KEYWORD), None)
    unnamed = [each for each in own if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL)]
    wrapped = getattr(function, "__wrapped__", None)
    if wrapped is None or catch_all is None or hasattr(function, "__signature__"):
        return Parameters(named, catch_all, unnamed, set(), signature.return_annotation)
    inner = read_parameters(wrapped)
    passed_on = [each for each in inner.named if each.name not in signature.parameters]
    return inner._replace(
        named=named + passed_on,
        behind_wrapper={each.name for each in passed_on},
        takes_positions=inner.takes_positions
        and any(each.kind == each.VAR_POSITIONAL for each in own),
    )


def _without_self(found: Parameters) -> list[Parameter]:
    return [each for each in found.unnamed if each not in found.named[:1]]


def read_hint(function: Callable[..., Any], name: str, annotation: Any, notes: list[str]) -> Any:
    """The type that one of its annotations names; or else Any, with the reason added to `notes`."""
    try:
        hint = _evaluate(annotation, function)
    except Exception as error:
        notes.append(f"{name} is unchecked, since its annotation cannot be read: {error}")
        return Any
    if hint is Any or is_plain(hint) or get_origin(hint) is Unpack or _is_fully_defined(hint):
        return hint
    notes.append(f"{name} is unchecked, since its type has an annotation that cannot be read")
    return Any


def _is_fully_defined(hint: Any) -> bool:
    """A model or a dataclass may itself have an annotation that cannot be read."""
    try:
        return adapter_for({"it": hint}).pydantic_complete
    except PydanticUserError:
        return True


def _evaluate(annotation: Any, function: Callable[..., Any]) -> Any:
    if annotation is Parameter.empty:
        return Any
    home = inspect.unwrap(function)
    holder = SimpleNamespace(__annotations__={"it": annotation})
    type_parameters = {each.__name__: each for each in getattr(home, "__type_params__", ())}
    namespace = getattr(home, "__globals__", {})
    return _as_list(get_type_hints(holder, namespace, type_parameters, include_extras=True)["it"])


def _as_list(hint: Any) -> Any:
    """A list is each of these, and unlike pydantic's iterator it can be looked at twice."""
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin is Union:
        return reduce(or_, map(_as_list, parts))
    return GenericAlias(list, parts or Any) if origin in (Iterable, Collection, Sequence) else hint
