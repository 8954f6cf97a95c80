"""Every option of a task, each declared once.

Validation, Python's keywords, the HTTP fields, the command's flags, the dashboard's form and what
is stored and shown all follow from this file. docs/internals.md has a worked example.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_origin, get_type_hints

from workqueue.model.fields import (
    Name,
    Parents,
    Priority,
    QueueName,
    Retries,
    TaskReference,
    Time,
    UniqueKey,
)
from workqueue.model.jsontext import read_json
from workqueue.model.text import digest
from workqueue.model.validation import PositiveSeconds, Seconds


@dataclass(frozen=True)
class Option:
    """`rule` is the type that validates it. `metavar` is its value's name in `--help`, and says how
    to read and show it: SECONDS, N, JSON, a list if it ends in `...`, and a switch if it is empty.

    One that `is_kept` is stored in the task's body, so the worker gets it and the task shows it.
    `for_scripts` converts it for lua/lib/create.lua, which gets nothing where that gives None.
    """

    rule: Any
    metavar: str
    help: str
    is_kept: bool = True
    for_scripts: Callable[[Any], Any] | None = None

    @property
    def plain_type(self) -> Any:
        """The rule without its checks, for a value that has passed them."""
        return self.rule.__origin__ if get_origin(self.rule) is Annotated else self.rule

    @property
    def is_list(self) -> bool:
        return self.metavar.endswith("...")

    def from_text(self, text: str, subject: str) -> Any:
        """From a flag or a form's field. The rule reads any other text itself."""
        if self.is_list:
            return text.replace(",", " ").split()
        return read_json(text, subject) if self.metavar == "JSON" else text


def wait_ms(seconds: float) -> int | None:
    return math.ceil(seconds * 1000) or None


def _epoch_ms(moment: datetime) -> int:
    return max(math.ceil(moment.timestamp() * 1000), 0)


class HandlerOptions(TypedDict, total=False):
    """Those that `@wq.task` takes too. A task's own value comes first."""

    retries: Annotated[int | None, Option(Retries, "N", "Attempts after the first.", is_kept=False)]
    queue: Annotated[
        str | None, Option(QueueName, "NAME", "The queue to put it in.", is_kept=False)
    ]
    priority: Annotated[
        int | None, Option(Priority, "N", "From -100 to 100. Within a queue, higher runs first.")
    ]
    backoff: Annotated[
        float | timedelta | None, Option(Seconds, "SECONDS", "The wait before the first retry.")
    ]
    max_backoff: Annotated[
        float | timedelta | None, Option(Seconds, "SECONDS", "The longest wait before a retry.")
    ]
    expires: Annotated[
        float | timedelta | None,
        Option(PositiveSeconds, "SECONDS", "Cancel it if it waits this long.", for_scripts=wait_ms),
    ]
    timeout: Annotated[
        float | timedelta | None,
        Option(PositiveSeconds, "SECONDS", "The limit on each attempt."),
    ]


class Options(HandlerOptions, total=False):
    id: Annotated[str | None, Option(Name, "ID", "Makes a resend harmless.", is_kept=False)]
    delay: Annotated[
        float | timedelta | None,
        Option(Seconds, "SECONDS", "Start after this long.", is_kept=False, for_scripts=wait_ms),
    ]
    run_at: Annotated[
        datetime | str | None,
        Option(Time, "TIME", "Like 2030-01-31T09:00:00Z.", is_kept=False, for_scripts=_epoch_ms),
    ]
    unique: Annotated[
        str | None,
        Option(UniqueKey, "KEY", "One live task of its type for each key.", for_scripts=digest),
    ]
    debounce: Annotated[
        float | timedelta | None,
        Option(
            PositiveSeconds,
            "SECONDS",
            "Replace the task with this unique key, and wait this long for more.",
            for_scripts=wait_ms,
        ),
    ]
    depends_on: Annotated[
        Sequence[TaskReference | str] | None,
        Option(
            Parents,
            "ID...",
            "Tasks to complete first.",
            is_kept=False,
            for_scripts=lambda ids: ids or None,
        ),
    ]
    allow_failure: Annotated[
        bool | None,
        Option(
            bool,
            "",
            "Run once the tasks in depends_on have ended, however they did.",
            for_scripts=lambda is_on: is_on or None,
        ),
    ]
    metadata: Annotated[
        dict[str, Any] | None,
        Option(dict[str, Any], "JSON", "An object to keep with the task.", is_kept=False),
    ]


class CallOptions(Options, total=False):
    """With the one that only Python has: False, or a SQLAlchemy session (client/held.py)."""

    on_commit: object


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Options, include_extras=True).items()
}
KEPT_OPTIONS = {name: option for name, option in OPTIONS.items() if option.is_kept}


class HasOptions:
    """Tells a type checker that a class gets fields from this file when it is made."""

    __slots__ = ()
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...


def shown_options(task: object) -> dict[str, str]:
    """The kept options that a task has, as `workqueue show` and the dashboard word them."""
    shown = {}
    for name, option in KEPT_OPTIONS.items():
        if (value := getattr(task, name)) is not None:
            text = f"{value:g} s" if option.metavar == "SECONDS" else str(value)
            shown[name.replace("_", " ").capitalize()] = text if option.metavar else text.lower()
    return shown
