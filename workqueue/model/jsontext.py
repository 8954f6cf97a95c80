"""JSON in and out, within the limits that every way in shares."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import msgspec
import pydantic_core
from pydantic import Secret, SecretBytes, SecretStr

from workqueue.errors import InvalidInput, TooLarge
from workqueue.model.text import shorten

MIB = 1024 * 1024
MAX_BYTES = MIB
MAX_DEPTH = 64
# Python reads up to 4,300 digits. The parsers that read a stored task count the sign as one.
_MAX_DIGITS = 4300
_OVERLONG_NUMBER = re.compile(rb"-[0-9]{%d}" % _MAX_DIGITS)
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_TOO_NEGATIVE = -(10 ** (_MAX_DIGITS - 1))

_encode_builtins = msgspec.json.Encoder().encode
_unpack_models = pydantic_core.SchemaSerializer({"type": "any"}).to_python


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


def write_json(value: Any, subject: str, simplify: Callable[[Any], Any] | None = None) -> bytes:
    try:
        simple = simplify(value) if simplify else value
        encoded = pydantic_core.to_json(simple, inf_nan_mode="constants", bytes_mode="base64")
    except ValueError as error:
        if "depth exceeded" in str(error):
            raise _too_deep(subject) from None
        raise InvalidInput(f"{subject} cannot be written as JSON: {error}") from None
    return check_json(encoded, value, subject)


def check_json(encoded: bytes, source: Any, subject: str) -> bytes:
    """Refuse JSON that is too large or too deep, or that cannot hold all of its source."""
    if len(encoded) > MAX_BYTES:
        raise TooLarge(f"{subject} is {len(encoded):,} bytes; the limit is 1 MiB")
    if len(encoded) > 2 * MAX_DEPTH and _is_too_deep(encoded):
        raise _too_deep(subject)
    may_hold_bad_number = (
        encoded.find(b"NaN") >= 0
        or encoded.find(b"Infinity") >= 0
        or (len(encoded) > _MAX_DIGITS and _OVERLONG_NUMBER.search(encoded))
    )
    if may_hold_bad_number:
        try:
            read_back = pydantic_core.from_json(encoded)
        except ValueError as error:
            raise InvalidInput(f"{subject} cannot be read back as JSON: {error}") from None
        _check_values(read_back, subject)
    if encoded.find(b"null") >= 0 or encoded.find(b"*****") >= 0:
        _check_models(source, subject)
    return encoded


def _check_models(value: Any, subject: str) -> None:
    """Refuse what pydantic's own types would write as null or as asterisks without a word."""
    try:
        _encode_builtins(value)  # the quickest way to learn that it holds none of them
    except TypeError:
        _check_values(_unpack_models(value, warnings=False), subject)


def _too_deep(subject: str) -> InvalidInput:
    return InvalidInput(f"{subject} is nested more than {MAX_DEPTH} levels deep")


def _is_too_deep(encoded: bytes) -> bool:
    """Judged from the brackets alone, which takes a tenth of the time of parsing it."""
    if encoded.count(b"[") + encoded.count(b"{") <= MAX_DEPTH:
        return False
    unescaped = encoded.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_ONE_KIND_OF_BRACKET, _ALL_BUT_MARKS).replace(b'""', b"")
    brackets = b"".join(marks.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _check_values(value: Any, place: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{place} is NaN or infinite, which JSON cannot hold")
    if isinstance(value, int) and value <= _TOO_NEGATIVE:
        raise InvalidInput(f"{place} is a number with too many digits")
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise InvalidInput(f"{place} is a Secret, which would be stored as asterisks")
    if isinstance(value, dict):
        for name, child in value.items():
            _check_values(child, f"{place}.{shorten(str(name), 60)}")
    elif isinstance(value, list | tuple | set | frozenset):
        for index, child in enumerate(value):
            _check_values(child, f"{place}[{index}]")
