"""JSON in and out, within the limits that every way in shares."""

import json
import math
import re
from typing import Any

import pydantic_core

from workqueue.errors import InvalidInput, TooLarge
from workqueue.text import shorten

MIB = 1024 * 1024
MAX_BYTES = MIB
MAX_DEPTH = 64
# Python reads up to 4,300 digits. The parsers that read a stored task count the sign as one.
_MOST_DIGITS = 4300
_OVERLONG_NUMBER = re.compile(rb"-[0-9]{%d}" % _MOST_DIGITS)
_TOO_NEGATIVE = -(10 ** (_MOST_DIGITS - 1))


def read_json(text: bytes | str, subject: str = "the body") -> Any:
    if not text.strip():
        raise InvalidInput(f"{subject} is empty; it must be JSON")
    try:
        return json.loads(text)
    except RecursionError:
        raise _too_deep(subject) from None
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{subject} is not valid JSON: {error}") from None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{subject} is not UTF-8 text: see byte {error.start}") from None
    except ValueError:
        raise InvalidInput(f"{subject} holds a number with too many digits") from None


def write_json(value: Any, subject: str) -> bytes:
    try:
        encoded = pydantic_core.to_json(value, inf_nan_mode="constants", bytes_mode="base64")
    except ValueError as error:
        if "depth exceeded" in str(error):
            raise _too_deep(subject) from None
        raise InvalidInput(f"{subject} cannot be written as JSON: {error}") from None
    return check_json(encoded, subject)


def check_json(encoded: bytes, subject: str) -> bytes:
    """Refuse JSON that is too large, too deep, or holds a number that JSON does not have."""
    if len(encoded) > MAX_BYTES:
        raise TooLarge(f"{subject} is {len(encoded):,} bytes; the limit is 1 MiB")
    may_be_deep = len(encoded) > MAX_DEPTH and (
        encoded.count(b"[") + encoded.count(b"{") > MAX_DEPTH
    )
    may_hold_bad_number = (
        encoded.find(b"NaN") >= 0
        or encoded.find(b"Infinity") >= 0
        or (len(encoded) > _MOST_DIGITS and _OVERLONG_NUMBER.search(encoded))
    )
    if may_be_deep or may_hold_bad_number:
        try:
            value = pydantic_core.from_json(encoded)
        except ValueError as error:
            if "recursion limit" in str(error):
                raise _too_deep(subject) from None
            raise InvalidInput(f"{subject} cannot be read back as JSON: {error}") from None
        _check_depth(value, subject)
        if may_hold_bad_number:
            _check_numbers(value, subject)
    return encoded


def _too_deep(subject: str) -> InvalidInput:
    return InvalidInput(f"{subject} is nested more than {MAX_DEPTH} levels deep")


def _check_depth(value: Any, subject: str) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for container in level
            for child in (container.values() if isinstance(container, dict) else container)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep(subject)


def _check_numbers(value: Any, place: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{place} is NaN or infinite, which JSON cannot hold")
    if isinstance(value, int) and value <= _TOO_NEGATIVE:
        raise InvalidInput(f"{place} is a number with too many digits")
    if isinstance(value, dict):
        for name, child in value.items():
            _check_numbers(child, f"{place}.{shorten(name, 60)}")
    elif isinstance(value, list):
        for index, child in enumerate(value):
            _check_numbers(child, f"{place}[{index}]")
