"""Looking inside Python values for what a trip through JSON loses."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from enum import Enum
from typing import Any

from pydantic import BaseModel

from workqueue.model.jsontext import SCALARS, is_plain_json
from workqueue.model.text import digest, shorten

# For a model, the names of its fields that were set; and then the same for each of its parts.
SetFields = tuple[list[str] | None, dict[str, Any]]


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, BaseModel):
        declared = {name: vars(value).get(name) for name in type(value).__pydantic_fields__}
        return declared | (value.__pydantic_extra__ or {}) | (value.__pydantic_private__ or {})
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return None


def _named_parts(value: Any) -> Iterable[tuple[str, Any]]:
    """By names that JSON can hold, and that an equal value's parts would have."""
    if type(value) is list:
        return zip(map(str, range(len(value))), value, strict=True)
    if isinstance(value, Set):
        return ((digest(repr(member)), member) for member in value)
    return (
        (key if type(key) is str else str(position), part)
        for position, (key, part) in enumerate((_parts(value) or {}).items())
    )


def _shown(value: Any) -> str:
    return shorten(repr(value), 60)


def find_change(sent: Any, arrived: Any, location: str, *, trusts_eq: bool) -> str | None:
    """Words the first place where the two differ. A model's own __eq__ may not see all that."""
    parts, arrived_parts = (None, None) if trusts_eq else (_parts(sent), _parts(arrived))
    with suppress(ValueError):  # an array has no single answer
        if sent == arrived and not (parts and arrived_parts):
            return None
    if isinstance(sent, Iterator):
        return f"{location} is an iterator, which cannot be checked: annotate it as a list"
    if type(sent) is not type(arrived) and not (isinstance(sent, dict) and type(arrived) is dict):
        names = type(sent).__name__, type(arrived).__name__
        return (
            f"{location} has the type {names[0]} but would arrive as {names[1]}: convert it, or "
            f"annotate it as {names[0]} and as nothing else that has the same JSON"
        )
    parts, arrived_parts = _parts(sent), _parts(arrived)
    if parts is None or arrived_parts is None or len(parts) != len(arrived_parts):
        return None if _is_same_after_all(sent, arrived) else _changed(sent, arrived, location)
    for (key, part), (new_key, new_part) in zip(parts.items(), arrived_parts.items(), strict=True):
        where = f"{location}[{key}]" if type(key) is int else f"{location}.{shorten(str(key), 60)}"
        of_key = find_change(key, new_key, f"the key {_shown(key)} of {location}", trusts_eq=True)
        if change := of_key or find_change(part, new_part, where, trusts_eq=trusts_eq):
            is_private = isinstance(sent, BaseModel) and key.startswith("_")
            return (
                f"{where} is private, so it would not arrive: make it a field"
                if is_private
                else change
            )
    return None


def _is_same_after_all(sent: Any, arrived: Any) -> bool:
    # In the hour that repeats, Python holds a time unequal to itself in any other zone.
    if isinstance(sent, datetime) and sent.utcoffset() == arrived.utcoffset() is not None:
        return bool(sent.astimezone(UTC) == arrived.astimezone(UTC))
    # No two of these are ever equal, so there is nothing to go by.
    kind: Any = type(sent)
    return kind.__eq__ is object.__eq__ and not isinstance(sent, Enum)


def _changed(sent: Any, arrived: Any, location: str) -> str:
    return (
        f"{location} is {_shown(sent)} but would arrive as {_shown(arrived)}: give it a type that "
        "JSON holds whole, and validators that leave a valid value as it is"
    )


def find_set_fields(value: Any, *, of_every_model: bool = False) -> SetFields | None:
    """None unless the value holds a model with a field that was left unset. It has no cycles."""
    if is_plain_json(value):
        return None
    names = None
    if isinstance(value, BaseModel):
        given = value.__pydantic_fields_set__
        if of_every_model or not given.issuperset(type(value).__pydantic_fields__):
            names = sorted(given)
        if not value.__pydantic_extra__ and SCALARS.issuperset(map(type, vars(value).values())):
            return None if names is None else (names, {})
    inside = {
        name: found
        for name, part in _named_parts(value)
        if type(part) not in SCALARS
        and (found := find_set_fields(part, of_every_model=of_every_model))
    }
    return None if names is None and not inside else (names, inside)


def restore_set_fields(value: Any, set_fields: SetFields) -> None:
    """The value may be of another version's making, so what no longer fits is passed over."""
    names, inside = set_fields
    if names is not None and isinstance(value, BaseModel):
        object.__setattr__(value, "__pydantic_fields_set__", set(names))
    for name, part in _named_parts(value) if inside else ():
        if name in inside:
            restore_set_fields(part, inside[name])
