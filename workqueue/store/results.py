"""A result as Redis holds it: its JSON on one line, and perhaps a note on a second.

A task that waits for others gets their outcomes, each a result or a failure (lua/lib/outcomes.lua).
"""

from typing import Any

import msgspec

from workqueue.errors import TaskCanceled, TaskFailed
from workqueue.model.jsontext import load_json
from workqueue.store.protocol import Message


class ResultNote(Message):
    """What a result's JSON cannot say to a caller that reads it by the function's annotation."""

    set_fields: Any = None
    change: str | None = None


def join_result(json: bytes, note: ResultNote) -> bytes:
    return b"%b\n%b" % (json, msgspec.json.encode(note))


def split_result(stored: bytes) -> tuple[bytes, ResultNote]:
    json, _, note = stored.partition(b"\n")
    return json, msgspec.json.decode(note, type=ResultNote) if note else ResultNote()


def load_result(stored: bytes) -> Any:
    """As plain JSON, which needs no note."""
    return load_json(stored.partition(b"\n")[0])


def failure_in(outcome: bytes) -> TaskFailed | None:
    if not outcome.startswith(b"!"):
        return None
    fields = msgspec.json.decode(outcome[1:])
    kind = TaskCanceled if "is_canceled" in fields else TaskFailed
    failure = kind(fields["error"], fields.get("traceback"))
    failure.group = fields.get("group")
    return failure
