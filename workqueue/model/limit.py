"""A fleet-wide limit on how often and how many at once."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from workqueue.model.validation import AsNumber, InputModel, any_case, matching

_UNITS = ("s", "sec", "second", "m", "min", "minute", "h", "hr", "hour")
_RATE = re.compile(f" *([1-9][0-9]{{0,5}}) */ *({any_case(_UNITS)}) *")
_WINDOW_SECONDS = {"s": 1, "m": 60, "h": 3600}

Rate = Annotated[
    str,
    Field(json_schema_extra={"pattern": f"^{_RATE.pattern}$"}),
    AfterValidator(matching(_RATE.fullmatch, "must be like 10/s, 100/m or 5000/h, up to 999999")),
]


class LimitSpec(InputModel):
    rate_limit: Rate | None = Field(None, description="Most starts in any second, minute or hour.")
    max_running: Annotated[int, Field(ge=1, le=1_000_000), AsNumber] | None = None
    key: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, description="The limit holds for each value of this payload field."
    )

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.rate_limit is None and self.max_running is None:
            raise ValueError("a limit needs rate_limit, max_running or both")
        return self

    def rate(self) -> tuple[int, int] | None:
        """How many starts, in how many seconds."""
        match = _RATE.fullmatch(self.rate_limit or "")
        return (int(match[1]), _WINDOW_SECONDS[match[2][0].lower()]) if match else None
