"""Users' JSON in and out, within the limits that every way in shares."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from json import detect_encoding
from typing import Any

import msgspec
from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import SchemaSerializer, from_json, to_json

from workqueue.errors import InvalidInput, TooLarge
from workqueue.model.text import inert_lines, one_line, shorten

MIB = 1024 * 1024
MAX_BYTES = MIB
MAX_DEPTH = 64
SCALARS = frozenset({str, int, float, bool, type(None)})
# Python reads up to 4,300 digits. The parsers that read a stored task count the sign as one.
_MAX_DIGITS = 4300
_ONE_KIND_OF_DIGIT = bytes.maketrans(b"-123456789", b"0" * 10)
_OVERLONG_NUMBER = b"0" * (_MAX_DIGITS + 1)
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_TOO_NEGATIVE = -(10 ** (_MAX_DIGITS - 1))
_HALF_A_CHARACTER = "is not valid Unicode: it has half of a surrogate pair"
_CLEARER = {
    "number out of range": "holds a number with too many digits",
    "unexpected end of hex escape": _HALF_A_CHARACTER,
    "lone leading surrogate in hex escape": _HALF_A_CHARACTER,
}


def unwrap_array(value: Any) -> Any:
    """For what pydantic does not know: NumPy's numbers and arrays, and others like them."""
    if not hasattr(value, "tolist"):
        raise ValueError(f"it holds an object of the type {type(value).__name__}")
    return value.tolist()


_unpack_models = SchemaSerializer({"type": "any"}).to_python
# NaN is written as it is, to be found and refused; pydantic's own way is to write null.
_write = partial(to_json, inf_nan_mode="constants", bytes_mode="base64", fallback=unwrap_array)


def read_json(text: bytes | str, subject: str = "the body") -> Any:
    """JSON that came from outside."""
    if not text.strip():
        raise InvalidInput(f"{subject} is empty; it must be JSON")
    try:
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        return from_json(data.decode(detect_encoding(data)))
    except UnicodeError as error:
        raise InvalidInput(f"{subject} is not UTF-8 text: see byte {error.args[2]}") from None
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep(subject) from None
        problem, _, where = str(error).partition(" at line ")
        problem = _CLEARER.get(problem, f"is not valid JSON: {problem}")
        raise InvalidInput(f"{subject} {problem} at line {where}") from None


def load_json(stored: Any) -> Any:
    """The bytes of JSON that write_json made."""
    return msgspec.json.decode(stored)


def show_json(value: Any, *, indent: int = 0, ensure_ascii: bool = False) -> str:
    """For people: with a space after each comma and colon, and on one line unless indented."""
    text = to_json(value, indent=indent, ensure_ascii=ensure_ascii).decode()
    return inert_lines(text) if indent else one_line(text.replace(",\n", ", ").replace("\n", ""))


def is_plain_json(value: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether it is made only of JSON's own types, and is not nested too deep."""
    if type(value) is dict:
        for key in value:
            if type(key) is not str:
                return False
        value = value.values()
    elif type(value) is not list:
        return type(value) in SCALARS
    if not depth:
        return False
    for part in value:
        if type(part) not in SCALARS and not is_plain_json(part, depth - 1):
            return False
    return True


def write_json(value: Any, subject: str, simplify: Callable[[Any], Any] | None = None) -> bytes:
    """Refuses what is too large or too deep, or more than JSON can hold."""
    encoded = write_plain_json(value, subject, simplify)
    if len(encoded) > 2 * MAX_DEPTH and _is_too_deep(encoded):
        raise _too_deep(subject)
    # A model writes NaN as null, and a Secret as asterisks, without a word.
    if encoded.find(b"*****") >= 0 or (encoded.find(b"null") >= 0 and _may_hide_bad_number(value)):
        _check_values(value, subject)
    return encoded


def write_plain_json(
    value: Any, subject: str, simplify: Callable[[Any], Any] | None = None
) -> bytes:
    """With only the checks that a value can still fail once it has passed is_plain_json()."""
    try:
        encoded = _write(simplify(value) if simplify else value)
    except ValueError as error:
        if "depth exceeded" in str(error):
            raise _too_deep(subject) from None
        if "surrogates not allowed" in str(error):
            raise InvalidInput(f"{subject} {_HALF_A_CHARACTER}") from None
        raise InvalidInput(f"{subject} cannot be written as JSON: {error}") from None
    if len(encoded) > MAX_BYTES:
        raise TooLarge(f"{subject} is {len(encoded):,} bytes; the limit is 1 MiB")
    if _may_hold_bad_number(encoded):
        try:
            read_back = from_json(encoded)
        except ValueError as error:
            raise InvalidInput(f"{subject} cannot be read back as JSON: {error}") from None
        _check_values(read_back, subject)
    return encoded


def _may_hide_bad_number(value: Any) -> bool:
    try:
        unpacked = _unpack_models(value, warnings=False)
    except TypeError:  # a set cannot hold the dicts that its models become
        return True
    return _may_hold_bad_number(_write(unpacked, fallback=lambda _: None))


def _may_hold_bad_number(encoded: bytes) -> bool:
    is_overlong = len(encoded) > _MAX_DIGITS and _OVERLONG_NUMBER in encoded.translate(
        _ONE_KIND_OF_DIGIT
    )
    return is_overlong or encoded.find(b"NaN") >= 0 or encoded.find(b"Infinity") >= 0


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


def _check_values(value: Any, location: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInput(f"{location} is NaN or infinite, which JSON cannot hold")
    if isinstance(value, int) and value <= _TOO_NEGATIVE:
        raise InvalidInput(f"{location} is a number with too many digits")
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise InvalidInput(f"{location} is a Secret, which would be stored as asterisks")
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {each.name: getattr(value, each.name, None) for each in fields(value)}
    if isinstance(value, dict):
        for name, child in value.items():
            _check_values(child, f"{location}.{shorten(str(name), 60)}")
    elif isinstance(value, list | tuple | set | frozenset):
        for index, child in enumerate(value):
            _check_values(child, f"{location}[{index}]")
