"""What a caller may say about a task, validated once for every way in."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, StringConstraints, create_model, model_validator

from workqueue.model.fields import MAX_TYPE_LENGTH, TaskType
from workqueue.model.jsontext import MIB
from workqueue.model.options import OPTIONS, HasOptions
from workqueue.model.validation import InputModel

State = Literal[
    "scheduled", "blocked", "pending", "active", "retry", "completed", "failed", "canceled"
]
STATES: tuple[State, ...] = get_args(State)
ENDED_STATES: tuple[State, ...] = ("completed", "failed", "canceled")

DEFAULT_QUEUE = "default"
MAX_BATCH_TASKS = 1000
MAX_BATCH_BYTES = 4 * MIB

_FIELDS: dict[str, Any] = {
    name: (option.rule | None, Field(None, description=option.help))
    for name, option in OPTIONS.items()
}
_EveryOption = create_model("EveryOption", __base__=InputModel, **_FIELDS)


class TaskOptions(_EveryOption, HasOptions):
    """What is left out comes from the handler's registration, or else from the defaults."""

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
