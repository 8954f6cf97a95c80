"""Reading JSON Lines or a JSON array, and knowing the line that each value starts on."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from workqueue.errors import InvalidInput

_BLANK = re.compile(r"[\s\ufeff]*")  # files joined by cat keep their BOMs
_decode_from = json.JSONDecoder().raw_decode


def read_values(file: TextIO) -> list[tuple[int, Any]]:
    try:
        return list(_Reader(file.read()).values())
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1

    def values(self) -> Iterator[tuple[int, Any]]:
        """Values may span lines, as jq prints them. An array stands for its items."""
        while self._peek():
            if not self._take("["):
                yield self._value()
                continue
            while not self._take("]"):
                yield self._value()
                if not self._take(",") and self._peek() != "]":
                    raise InvalidInput(f"line {self._line}: the array needs a comma or a ] here")

    def _value(self) -> tuple[int, Any]:
        self._peek()
        line = self._line
        try:
            value, end = _decode_from(self._text, self._position)
        except RecursionError:
            raise InvalidInput(f"line {line} is nested too deeply") from None
        except ValueError as error:
            cause = re.sub(r" \(char \d+\)$", "", str(error))
            raise InvalidInput(f"line {line} is not valid JSON: {cause}") from None
        self._move_to(end)
        return line, value

    def _peek(self) -> str:
        if blank := _BLANK.match(self._text, self._position):
            self._move_to(blank.end())
        return self._text[self._position : self._position + 1]

    def _take(self, mark: str) -> bool:
        is_there = self._peek() == mark
        self._position += is_there
        return is_there

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position
