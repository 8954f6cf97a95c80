"""Handlers that give back what they were given, so that a value makes the whole trip."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, computed_field

from workqueue import WorkQueue

wq = WorkQueue()


class Color(Enum):
    RED = "red"


class Customer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    full_name: str = Field(alias="fullName")
    score: float | None = None

    @computed_field
    def initial(self) -> str:
        return self.full_name[0]


class Loose(BaseModel):
    anything: Any


class OneWay(BaseModel):
    written: int = Field(0, serialization_alias="Written")
    read: int = Field(0, validation_alias="Read")


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)

    at: datetime
    pair: tuple[int, int]


class Note(BaseModel):
    text: bytes


@dataclass
class Attachment:
    name: str
    content: bytes


ANNOTATIONS = {
    "int": int,
    "float": float,
    "str": str,
    "bytes": bytes,
    "datetime": datetime,
    "date": date,
    "timedelta": timedelta,
    "decimal": Decimal,
    "uuid": UUID,
    "enum": Color,
    "literal": Literal["a", "b"],
    "tuple": tuple[int, str],
    "set": set[int],
    "int_keys": dict[int, list[float]],
    "optional": int | None,
    "model": Customer,
    "models": list[Customer],
    "loose": Loose,
    "one_way": OneWay,
    "strict": Strict,
    "model_bytes": Note,
    "dataclass": Attachment,
}


def _echo(kind, annotation):
    @wq.task(name=f"echo_{kind}", retries=0)
    def echo(value: annotation) -> tuple[annotation, str]:
        return value, type(value).__name__

    return echo


echo = {kind: _echo(kind, annotation) for kind, annotation in ANNOTATIONS.items()}


@wq.task
def invoice(order_id: int, to: str = "nobody", *, copies: int = Field(1, ge=1)) -> list:
    return [order_id, to, copies]


@wq.task
def mail(sender: Annotated[str, Field(alias="from")]) -> str:
    return sender


@wq.task
def untyped(value):
    return value


@wq.task
def measure(day: date, readings: dict) -> None: ...


@wq.task
def deadlines(**days: date) -> list[str]:
    return [day.strftime("%A") for day in days.values()]


@wq.task
def awkward_names(self: int, func: int, args: int, timeout: int) -> int:
    return self + func + args + timeout


@wq.task(process=True)
def in_child(attachment: Attachment, later: DefinedLater) -> Attachment:
    return Attachment(later.name, attachment.content[::-1])


@dataclass
class DefinedLater:
    name: str
