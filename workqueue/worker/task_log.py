"""logs.txt: one line for each attempt."""

import logging
import os
import re
import stat
import sys
from contextlib import suppress
from functools import lru_cache

from msgspec.json import format as format_json

from workqueue.client.context import Attempt
from workqueue.errors import SetupError
from workqueue.model.text import one_line

logger = logging.getLogger("workqueue")

_STDOUT_NAMES = ("stdout", "-", "/dev/stdout")
_SUCCESS = b"SUCCESS: Task type: %b Task payload: %b Retries left: %d\n"
_FAILURE = b"FAILURE: Task type: %b Task payload: %b Retries left: %d Error message: %b\n"
# What one_line escapes and JSON does not, in UTF-8. Apart they are far quicker than as one.
_ACTIVE_IN_JSON = {
    b"\x7f": re.compile(rb"\x7f"),
    b"\xc2": re.compile(rb"\xc2[\x80-\x9f]"),
    b"\xe2": re.compile(rb"\xe2(?:\x80[\xa8-\xae]|\x81[\xa6-\xa9])"),
}


@lru_cache(maxsize=1024)
def _inert(text: str) -> bytes:
    return one_line(text).encode()


def log_line(attempt: Attempt) -> bytes:
    entry = attempt.entry
    retries = attempt.retries if entry.inherit else entry.retries
    payload = format_json(entry.payload, indent=0)
    if attempt.failure is None:
        return _SUCCESS % (_inert(entry.type), payload, retries)
    return _FAILURE % (_inert(entry.type), payload, retries, _inert(attempt.failure.message))


class TaskLog:
    def __init__(self, destination: str | None) -> None:
        self.is_on = destination is not None
        is_stdout = destination is None or destination.lower() in _STDOUT_NAMES
        self._path = None if is_stdout else os.path.abspath(os.path.expanduser(str(destination)))
        self._is_failing = False
        self._needs_newline = False
        try:
            self._descriptor = self._open() if self.is_on else None
        except OSError as error:
            cause = f"cannot write to {self._path}: {error.strerror}"
            raise SetupError(f"bad setting: WORKQUEUE_LOG_FILE: {cause}") from None

    def _open(self) -> int:
        if self._path is None:
            return os.dup(sys.stdout.fileno())
        # It holds payloads, so it is for its owner's eyes only, whoever made it.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode) and mode & stat.S_IROTH:
            with suppress(PermissionError):
                os.chmod(self._path, 0o600)
        return descriptor

    def write(self, lines: list[bytes]) -> None:
        if self._descriptor is None or not lines:
            return
        text = b"".join([b"\n", *lines] if self._needs_newline else lines)
        for first_byte, pattern in _ACTIVE_IN_JSON.items():
            if first_byte in text:
                text = pattern.sub(lambda match: _inert(match[0].decode()), text)
        unwritten = memoryview(text)
        try:
            self._follow_rotation()
            while unwritten:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
        except OSError as error:
            self._needs_newline = self._needs_newline or len(unwritten) < len(text)
            if not self._is_failing:
                where = self._path or "stdout"
                logger.error("Cannot write to %s: %s. Tasks run on.", where, error.strerror)
            self._is_failing = True
        else:
            self._is_failing = self._needs_newline = False

    def _follow_rotation(self) -> None:
        if self._path is None or self._descriptor is None:
            return
        try:
            is_current = os.path.samestat(os.stat(self._path), os.fstat(self._descriptor))
        except FileNotFoundError:
            is_current = False
        if not is_current:
            old, self._descriptor = self._descriptor, self._open()
            os.close(old)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
