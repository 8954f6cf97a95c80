"""What a caller may say about a task, validated once for every way in."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from workqueue.model.validation import AsNumber, InputModel, PositiveSeconds, Seconds, matching

State = Literal[
    "scheduled", "blocked", "pending", "active", "retry", "completed", "failed", "canceled"
]
STATES: tuple[State, ...] = get_args(State)
ENDED_STATES: tuple[State, ...] = ("completed", "failed", "canceled")

DEFAULT_QUEUE = "default"
MAX_BATCH_TASKS = 1000
MAX_PARENTS = 20_000
MAX_TYPE_LENGTH = 500

NAME_PATTERN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:+=-]{0,127}")
NAME_RULE = "must be 1 to 128 letters, digits or any of _ . : + = -, the first a letter, digit or _"
_TIME_PATTERN = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*")
_TIME_RULE = "must be an RFC 3339 time, such as 2030-01-31T09:00:00Z"
# Anything but what str.strip removes. Regex dialects disagree about \S.
_NOT_BLANK = r"[^\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"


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
    WithJsonSchema({"anyOf": [NAME_SCHEMA, {"type": "integer", "minimum": 0}]}),
]
QueueName = Annotated[Name, AfterValidator(str.lower)]
TaskType = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_TYPE_LENGTH),
    AfterValidator(matching(str.strip, "must not be empty")),
    WithJsonSchema(TYPE_SCHEMA),
]
Retries = Annotated[int, Field(ge=0, le=1_000_000), AsNumber]
UniqueKey = Annotated[
    str,
    StringConstraints(min_length=1, max_length=1000),
    BeforeValidator(_as_text),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": 1000}),
]
Time = Annotated[
    datetime,
    BeforeValidator(_as_time),
    WithJsonSchema({"type": "string", "format": "date-time", "pattern": "^([01][0-9]|2[01])"}),
]


class TaskOptions(InputModel):
    """What is left out comes from the handler's registration, or else from the defaults."""

    retries: Retries | None = Field(None, description="Attempts after the first.")
    id: Name | None = Field(None, description="Sending the same id again returns the first task.")
    queue: QueueName | None = None
    delay: Seconds | None = Field(None, description="Seconds to wait before the first attempt.")
    run_at: Time | None = Field(None, description="When the first attempt is due.")
    backoff: Seconds | None = Field(None, description="The wait before the first retry.")
    timeout: PositiveSeconds | None = Field(None, description="Seconds that an attempt may take.")
    unique: UniqueKey | None = Field(None, description="One live task at most has this key.")
    metadata: dict[str, Any] | None = None
    depends_on: Annotated[list[Name], Field(max_length=MAX_PARENTS)] | None = Field(
        None, description="Ids of the tasks that must complete first."
    )

    @model_validator(mode="after")
    def _one_start_time(self) -> Self:
        if self.run_at is not None and self.delay is not None:
            raise ValueError("give delay or run_at, not both")
        return self


class TaskSpec(TaskOptions):
    """A task to enqueue."""

    type: TaskType
    payload: dict[str, Any] = Field(default_factory=dict)


class BareTaskSpec(TaskSpec):
    """A task that another client pushed. An empty type gets as far as the handler."""

    type: Annotated[str, StringConstraints(max_length=MAX_TYPE_LENGTH)]


class TaskBatch(InputModel):
    tasks: list[TaskSpec] = Field(max_length=MAX_BATCH_TASKS)
