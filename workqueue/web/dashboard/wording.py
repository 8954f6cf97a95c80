"""The templates' filters: numbers, times and users' text, cut to a size that a page can bear."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from workqueue.model.amounts import counted, duration
from workqueue.model.text import inert_lines, one_line

_COMPACT = json.JSONEncoder(ensure_ascii=False)
_INDENTED = json.JSONEncoder(ensure_ascii=False, indent=2)


def number(value: int) -> str:
    return f"{value:,}"


def relative(moment: datetime, now: datetime) -> str:
    seconds = int((moment - now).total_seconds())
    if seconds == 0:
        return "now"
    span = duration(abs(seconds) if abs(seconds) < 60 else abs(seconds) // 60 * 60)
    return f"in {span}" if seconds > 0 else f"{span} ago"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def line(text: object, most: int = 500) -> str:
    return one_line(_cut(str(text), most))


def sentence(text: object) -> str:
    """An error's message, which starts in lower case and has no full stop, for a page."""
    shown = line(text, 1000)
    return shown[:1].upper() + shown[1:] + ("" if shown.endswith((".", "?")) else ".")


def json_line(value: Any, most: int) -> str:
    return one_line(_start_of_json(_COMPACT, value, most))


def json_block(value: Any, most: int) -> str:
    return inert_lines(_start_of_json(_INDENTED, value, most))


def _start_of_json(encoder: json.JSONEncoder, value: Any, most: int) -> str:
    text = ""
    for piece in encoder.iterencode(value):
        text += piece[: most + 1]
        if len(text) > most:
            break
    return _cut(text, most)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


FILTERS: dict[str, Callable[..., str]] = {
    "number": number,
    "counted": counted,
    "duration": duration,
    "relative": relative,
    "utc": utc,
    "line": line,
    "lines": inert_lines,
    "sentence": sentence,
    "json_line": json_line,
    "json_block": json_block,
}
