"""A fleet-wide limit on how often, how many at once and in what order."""

import re
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from workqueue.model.validation import AsNumber, InputModel, any_case, matching

MAX_LIMITS_PER_TASK = 8
_UNITS = ("s", "sec", "second", "m", "min", "minute", "h", "hr", "hour", "d", "day")
_PLURALS = tuple(f"{unit}s" for unit in _UNITS if len(unit) > 1)
_RATE = re.compile(
    f" *([1-9][0-9]{{0,5}}) */ *([1-9][0-9]{{0,3}})? *({any_case(_UNITS + _PLURALS)}) *"
)
_RATE_RULE = "must be like 10/s, 100/10s, 100/m, 5000/h or 1000/d, up to 999999"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

Rate = Annotated[
    str,
    Field(json_schema_extra={"pattern": f"^{_RATE.pattern}$"}),
    AfterValidator(matching(_RATE.fullmatch, _RATE_RULE)),
]


class LimitSpec(InputModel):
    rate_limit: Rate | None = Field(None, description="Most starts in any such span of time.")
    max_running: Annotated[int, Field(ge=1, le=1_000_000), AsNumber] | None = None
    key: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, description="This payload field's values take turns, and the figures hold for each."
    )
    ordered: bool = Field(False, description="One at a time for each value, in order.")

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.ordered and self.key is None:
            raise ValueError("ordered needs a key, whose values each keep their order")
        if self.ordered and self.max_running not in (None, 1):
            raise ValueError("ordered runs one at a time, so it cannot be used with max_running")
        if (self.rate_limit, self.max_running, self.key) == (None, None, None):
            raise ValueError("a limit needs rate_limit, max_running or key")
        return self

    def rate(self) -> tuple[int, int] | None:
        """How many starts, in how many seconds."""
        if match := _RATE.fullmatch(self.rate_limit or ""):
            return int(match[1]), int(match[2] or 1) * _UNIT_SECONDS[match[3][0].lower()]
        return None


@dataclass(frozen=True)
class Limit:
    """A named limit with its figures, for `@wq.task(limit=...)`. The decorator checks them."""

    name: str
    _: KW_ONLY
    rate_limit: str | None = None
    max_running: int | None = None
    key: str | None = None
    ordered: bool = False
