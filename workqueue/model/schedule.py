"""A task that is enqueued again and again, and when."""

from datetime import UTC
from functools import cache
from time import time_ns
from typing import Annotated, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSimError
from pydantic import AfterValidator, Field, model_validator

from workqueue.model.cron import expand_nickname, ticks_after
from workqueue.model.jsontext import write_json
from workqueue.model.task import TaskSpec
from workqueue.model.validation import MAX_SECONDS, AsNumber, InputModel

_ONE_TASK_ONLY = ("id", "run_at", "depends_on", "debounce")


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


def _known_zone(zone: str) -> str:
    if zone.strip().lower() not in _zones():
        raise ValueError(f"must be a time zone such as Europe/Berlin, not {zone!r}")
    return _zones()[zone.strip().lower()]


def _valid_cron(expression: str) -> str:
    expression = expand_nickname(expression)
    try:
        next(ticks_after(expression, UTC, time_ns() // 1_000_000))
    except (CronSimError, ValueError) as error:
        raise ValueError(f"{expression!r} is not a cron expression: {error}") from None
    except StopIteration:
        raise ValueError(f"{expression!r} names a time that never comes") from None
    return expression


class ScheduleSpec(InputModel):
    cron: Annotated[str, Field(max_length=500), AfterValidator(_valid_cron)] | None = None
    every: Annotated[float, Field(ge=0.1, le=MAX_SECONDS), AsNumber] | None = Field(
        None, description="Seconds between ticks."
    )
    tz: Annotated[str, Field(max_length=100), AfterValidator(_known_zone)] = "UTC"
    overlap: bool = Field(False, description="Fire even while the last run has not ended.")
    task: TaskSpec

    @model_validator(mode="after")
    def _can_repeat(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise ValueError("a schedule needs either cron or every")
        for field in _ONE_TASK_ONLY:
            if getattr(self.task, field) is not None:
                raise ValueError(f"task.{field} cannot be used in a schedule")
        write_json(self.task.payload, "task.payload")
        write_json(self.task.metadata, "task.metadata")
        return self

    @property
    def timing(self) -> str:
        return f"{self.cron} {self.tz}" if self.cron else f"every {self.every:g} s"

    def tick_after(self, now: int, last_tick: int | None = None) -> int:
        """The first tick after `now`, so that missed ones are not made up. All in epoch ms."""
        if self.cron is None:
            period = round((self.every or 0) * 1000)
            return now + period - (now - (last_tick or now)) % period
        return next(ticks_after(self.cron, ZoneInfo(self.tz), now))
