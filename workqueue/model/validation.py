"""Reading input as people send it, and saying in one sentence what is wrong with it."""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from workqueue.errors import InvalidInput
from workqueue.model.text import shorten

MAX_SECONDS = 100 * 365 * 24 * 3600
_MAX_PROBLEMS_NAMED = 3
_NUMERAL = re.compile(r"[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?|-[0-9.]*[1-9][0-9.]*")
_EXPECTED = {
    "dict_type": "must be a JSON object",
    "model_type": "must be a JSON object",
    "list_type": "must be a JSON array",
    "none_required": "must be null",
    "string_too_short": "must not be empty",
    "string_unicode": "must be valid Unicode",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "int_type": "must be a whole number",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "path_not_file": "must be the path of a file",
    "byte_size": "must be a size such as 128MiB",
    "byte_size_unit": "must be a size such as 128MiB",
}


def _as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    if isinstance(value, str) and not _NUMERAL.fullmatch(value.strip(" ")):
        raise ValueError(f"must be a number in plain digits, not {shorten(value, 60)!r}")
    return value.total_seconds() if isinstance(value, timedelta) else value


AsNumber = BeforeValidator(_as_number)
AnyCase = BeforeValidator(lambda text: str(text).lower())
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS, allow_inf_nan=False), AsNumber]
PositiveSeconds = Annotated[float, Field(gt=0, le=MAX_SECONDS, allow_inf_nan=False), AsNumber]


def any_case(words: Iterable[str]) -> str:
    """A pattern for one of the words. JSON Schema has no flag for ignoring letter case."""
    return "|".join("".join(f"[{c.upper()}{c}]" for c in word) for word in words)


def matching(is_valid: Callable[[str], object], rule: str) -> Callable[[str], str]:
    """A validator whose message gives the rule in words rather than as a pattern."""

    def check(text: str) -> str:
        if not is_valid(text):
            raise ValueError(f"{rule}, not {shorten(text, 60)!r}")
        return text

    return check


class InputModel(BaseModel):
    """Field names may be in any letter case, and null means left out."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        return cls.tidy_names(given) if isinstance(given, dict) else given

    @classmethod
    def tidy_names(cls, given: dict[Any, Any]) -> dict[str, Any]:
        known = cls.__pydantic_fields__
        fields = {}
        for name, value in given.items():
            if name not in known:
                name = _known_name(name, known)
                if name in fields or given.get(name) is not None:
                    raise ValueError(f"{name} is given twice, in different letter case")
            if value is not None:
                fields[name] = value
        return fields

    @classmethod
    def parse(cls, given: Any) -> Self:
        try:
            parsed: Self = cls.__pydantic_validator__.validate_python(given)
        except ValidationError as error:
            raise InvalidInput(explain(error)) from None
        return parsed


def _known_name(name: object, known: Iterable[str]) -> str:
    tidy = str(name).strip().lower()
    if tidy in known:
        return tidy
    close = get_close_matches(tidy[:100], known, n=1)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"unknown field {shorten(str(name), 60)!r}{hint}")


def explain(error: ValidationError, rename: Callable[[str], str] = str) -> str:
    problems = error.errors(include_url=False)[:_MAX_PROBLEMS_NAMED]
    return "; ".join(_explain_one(problem, rename) for problem in problems)


def _explain_one(problem: ErrorDetails, rename: Callable[[str], str]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"])
    location = shorten(rename("".join(steps).removeprefix(".")), 200)
    kind, given = problem["type"], problem["input"]
    if kind == "missing":
        return f"{location} is required"
    if kind == "extra_forbidden":
        return f"{location} is not expected"
    if kind == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
        separator = " " if message.startswith("must") else ": "
        return f"{location}{separator}{message}" if location else message
    if kind == "too_long":
        return f"{location} must have at most {problem['ctx']['max_length']:,} items"
    expected = _EXPECTED.get(kind) or re.sub(r"^(Input|String) should", "must", problem["msg"])
    if not expected.startswith("must"):
        return f"{location}: {expected}"
    is_small = isinstance(given, str | float) or (isinstance(given, int) and abs(given) < 2**64)
    shown = shorten(repr(given), 60) if is_small else type(given).__name__
    return f"{location or 'it'} {expected} (got {shown})"
