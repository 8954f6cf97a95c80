"""What a caller may say about a task, validated once for every way in."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, StringConstraints, create_model, model_validator

from workqueue.errors import InvalidInput
from workqueue.model.fields import MAX_TYPE_LENGTH, TaskType, UniqueKey
from workqueue.model.jsontext import MIB
from workqueue.model.options import OPTIONS, HasOptions
from workqueue.model.validation import InputModel

State = Literal[
    "scheduled", "blocked", "pending", "active", "retry", "completed", "failed", "canceled"
]
STATES: tuple[State, ...] = get_args(State)
WAITING_STATES: tuple[State, ...] = ("scheduled", "blocked", "pending", "retry")
ENDED_STATES: tuple[State, ...] = ("completed", "failed", "canceled")

DEFAULT_QUEUE = "default"
MAX_BATCH_TASKS = 1000
MAX_BATCH_BYTES = 4 * MIB

DEBOUNCE_IS_UNORDERED = "debounce cannot be used for a type that is ordered"
_NOT_WITH_DEBOUNCE = {
    "id": "id or an Idempotency-Key, since it replaces a task that has an id already",
    "depends_on": "depends_on",
    "delay": "delay, since it sets the start itself",
    "run_at": "run_at, since it sets the start itself",
}

_FIELDS: dict[str, Any] = {
    name: (option.rule | None, Field(None, description=option.help))
    for name, option in OPTIONS.items()
}
_EveryOption = create_model("EveryOption", __base__=InputModel, **_FIELDS)


class TaskOptions(_EveryOption, HasOptions):
    """What is left out comes from the handler's registration, or else from the defaults."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.run_at is not None and self.delay is not None:
            raise ValueError("give delay or run_at, not both")
        if self.max_backoff is not None and (self.backoff or 0) > self.max_backoff:
            raise ValueError("backoff cannot be longer than max_backoff")
        return self

    def check_debounce(self) -> None:
        """Only when the task is whole, since its options may be given a few at a time."""
        if self.unique is None:
            raise InvalidInput("debounce needs unique, which says what it replaces")
        for name, refused in _NOT_WITH_DEBOUNCE.items():
            if getattr(self, name):
                raise InvalidInput(f"debounce cannot be used with {refused}")


class TaskSpec(TaskOptions):
    """A task to enqueue."""

    type: TaskType
    payload: dict[str, Any] = Field(default_factory=dict)


class BareTaskSpec(TaskSpec):
    """A task that another client pushed. An empty type gets as far as the handler."""

    type: Annotated[str, StringConstraints(max_length=MAX_TYPE_LENGTH)]


class SignalSpec(InputModel):
    name: TaskType
    id: UniqueKey | None = None


class TaskBatch(InputModel):
    tasks: list[TaskSpec] = Field(max_length=MAX_BATCH_TASKS)
