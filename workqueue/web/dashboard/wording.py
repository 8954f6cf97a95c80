"""The templates' filters: numbers, times and users' text, cut to a size that a page can bear."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from workqueue.model.amounts import counted, duration, exact_duration, latency, per_time, percent
from workqueue.model.jsontext import show_json
from workqueue.model.text import inert_lines, one_line


def relative(moment: datetime, now: datetime) -> str:
    seconds = int((moment - now).total_seconds())
    if seconds == 0:
        return "now"
    span = duration(abs(seconds) if abs(seconds) < 60 else abs(seconds) // 60 * 60)
    return f"in {span}" if seconds > 0 else f"{span} ago"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def in_zone(moment: datetime, zone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S} {zone}"


def line(text: object, most: int = 500) -> str:
    return one_line(_cut(str(text), most))


def sentence(text: object) -> str:
    """An error's message, which starts in lower case and has no full stop, for a page."""
    shown = line(text, 1000)
    return shown[:1].upper() + shown[1:] + ("" if shown.endswith((".", "?")) else ".")


def json_text(value: Any, most: int, indent: int = 0) -> str:
    return _cut(show_json(value, indent=indent), most)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


_AMOUNTS = (counted, duration, exact_duration, latency, per_time, percent)
_OWN = (*_AMOUNTS, relative, utc, in_zone, line, inert_lines, sentence, json_text)
FILTERS = {function.__name__: function for function in _OWN} | {"number": "{:,}".format}
