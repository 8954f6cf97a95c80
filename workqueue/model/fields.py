"""The kinds of value that a task's fields hold."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, WithJsonSchema

from workqueue.model.validation import AsNumber, matching

MAX_PARENTS = 20_000
MAX_TYPE_LENGTH = 500

NAME_PATTERN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:+=-]{0,127}")
NAME_RULE = "must be 1 to 128 letters, digits or any of _ . : + = -, the first a letter, digit or _"
_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*")
_TIME_RULE = "must be an RFC 3339 time, such as 2030-01-31T09:00:00Z"
# Anything but what str.strip removes. Regex dialects disagree about \S.
_NOT_BLANK = r"[^\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"


class TaskReference:
    """Stands for its id in `depends_on`. A TaskHandle is one."""

    __slots__ = ("id",)
    id: str


def _as_id(value: Any) -> Any:
    return value.id if isinstance(value, TaskReference) else value


def _as_text(value: Any) -> Any:
    """A whole number is taken for its digits, as a row's id often is."""
    if type(value) is float and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return str(value) if type(value) is int else value


def _as_time(value: Any) -> datetime:
    if isinstance(value, str) and _TIME_PATTERN.fullmatch(value.strip()):
        with suppress(ValueError):
            value = datetime.fromisoformat(value.strip().upper())
    if not isinstance(value, datetime):
        raise ValueError(_TIME_RULE)
    if value.utcoffset() is None:
        raise ValueError("must have an offset, such as Z or +01:00; without one it is ambiguous")
    if value.year >= 2200:
        raise ValueError("must be before the year 2200")
    return value


NAME_SCHEMA = {"type": "string", "pattern": f"^{NAME_PATTERN.pattern}$"}
TYPE_SCHEMA = {
    "type": "string",
    "minLength": 1,
    "maxLength": MAX_TYPE_LENGTH,
    "pattern": _NOT_BLANK,
}

Name = Annotated[
    str,
    BeforeValidator(_as_text),
    AfterValidator(matching(NAME_PATTERN.fullmatch, NAME_RULE)),
    WithJsonSchema(NAME_SCHEMA),
]
QueueName = Annotated[Name, AfterValidator(str.lower)]
TaskType = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_TYPE_LENGTH),
    AfterValidator(matching(str.strip, "must not be empty")),
    WithJsonSchema(TYPE_SCHEMA),
]
Retries = Annotated[int, Field(ge=0, le=1_000_000), AsNumber]
Priority = Annotated[int, Field(ge=-100, le=100), AsNumber]
UniqueKey = Annotated[
    str, StringConstraints(min_length=1, max_length=1000), BeforeValidator(_as_text)
]
Time = Annotated[
    datetime,
    BeforeValidator(_as_time),
    WithJsonSchema({"type": "string", "format": "date-time", "pattern": "^([01][0-9]|2[01])"}),
]
Parents = Annotated[list[Annotated[Name, BeforeValidator(_as_id)]], Field(max_length=MAX_PARENTS)]
