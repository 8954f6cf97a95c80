"""Keeping users' text from acting on a terminal, a log or a Redis key."""

import hashlib
import re

# Controls, line separators, direction overrides, and surrogates, which UTF-8 cannot hold.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"


def one_line(text: str) -> str:
    """Escape, the way JSON does, whatever would break the line or act on a terminal."""
    return text if text.isprintable() else _ACTIVE.sub(_escape, text)


def inert_lines(text: str) -> str:
    """The same for text that is meant to have several lines, such as a traceback."""
    return "\n".join(map(one_line, text.split("\n")))


def shorten(text: str, most: int) -> str:
    """Cut the middle out of long text, and make it safe to encode."""
    if len(text) > most:
        text = f"{text[: most // 2]} [...] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
