"""Reading a task's steps, making its maps' children, and sending it signals.

Steps themselves are stored in the worker's round trips (fleet.py).
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec

from workqueue.errors import Conflict, TaskNotFound
from workqueue.model.task import ENDED_STATES
from workqueue.model.text import digest
from workqueue.store.enqueuing import TOO_MANY_QUEUES, in_steps
from workqueue.store.new_tasks import NewTask, new_id
from workqueue.store.protocol import IDS_PER_STEP, Message, Step, StepCall, decode_body, decode_step
from workqueue.store.redis.client import Client

_TOO_LARGE = "a task may store 512 MiB of steps, signals and map results"
_REFUSALS = {
    "too_many": "a task may have 20,000 steps; give the rest of the work to another task",
    "too_large": _TOO_LARGE,
    "too_many_queues": TOO_MANY_QUEUES,
    "behind_parent": "it has the key of an ordered task that waits for it, so it would never start",
    "other_items": "its list is not the one that it began with; make the list in a step",
}
_SIGNAL_REFUSALS: dict[str, str] = {
    "conflict": "a signal with that name and id was sent before, with another value",
    "too_many": "a task may be sent 20,000 signals",
    "too_large": _TOO_LARGE,
    "too_early": "signals cannot be used until every worker runs this release",
    **{str(state): f"it has ended, as {state}" for state in ENDED_STATES},
}


def refusal_text(refusal: str) -> str:
    return _REFUSALS[refusal]


class MapCall(Message):
    worker: str
    call: StepCall
    children: int
    allow_failure: bool


class MapAnswer(Message):
    """`index` is that of the child which a refusal is about."""

    step: Step | None = None
    refusal: str | None = None
    index: int | None = None
    has_turn: bool = False


class StepStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def read(self, task_id: str, count: int) -> list[tuple[Step, bytes]]:
        """Each step, with its value."""
        blobs = self._read(task_id, count, per_item=2)
        pairs = zip(blobs[::2], blobs[1::2], strict=True)
        return [(decode_step(step), value) for step, value in pairs if step]

    def read_outcomes(self, task_id: str, of_map: Step) -> list[bytes]:
        return self._read(task_id, of_map.finished, per_item=1, map=of_map.number)

    def _read(self, task_id: str, count: int, per_item: int, **more: Any) -> list[bytes]:
        blobs: list[bytes] = []
        while (skip := len(blobs) // per_item) < count:
            reply = self._client.ask("read_steps", id=task_id, skip=skip, count=count, **more)
            blobs += reply["blobs"]
        return blobs

    def open_map(self, call: MapCall) -> MapAnswer:
        return self._ask_map(call)

    def check_children(self, call: MapCall, children: Sequence[NewTask]) -> MapAnswer:
        start, answer = 0, MapAnswer()
        while start < len(children) and not answer.refusal:
            some = _one_step_of(children, start)
            answer = self._ask_map(call, some, only_check=True, **{"from": start})
            start += len(some)
        return answer

    def make_children(self, call: MapCall, step: Step, children: Sequence[NewTask]) -> MapAnswer:
        """With no `children`, those that Redis still has can be run again, but none can be made."""
        answer, total, whole = MapAnswer(step), step.children or 0, _digest_of(children)
        while answer.step and (start := answer.step.made) < total and not answer.refusal:
            some = _one_step_of(children, start)
            end = min(start + (len(some) or IDS_PER_STEP), total)
            answer = self._ask_map(call, some, digest=whole, **{"from": start, "to": end})
        return answer

    def _ask_map(self, call: MapCall, children: Sequence[NewTask] = (), **more: Any) -> MapAnswer:
        reply = self._client.ask(
            "map",
            *(child.body for child in children),
            **msgspec.structs.asdict(call),
            prefix=new_id(),
            new_tasks=[child.header() for child in children],
            **more,
        )
        return msgspec.convert(reply, MapAnswer)

    def signal(self, task_id: str, name: str, value: bytes, key: str | None) -> bool:
        """Returns False if it was sent with this `key` before."""
        request = {"task": task_id, "name": name, "id": digest(key) if key else new_id()}
        fields, _ = self._client.run("signal", request, [value], replicate=True)
        answer = msgspec.json.decode(fields)["answer"]
        if answer == "unknown":
            raise TaskNotFound(task_id)
        if answer in _SIGNAL_REFUSALS:
            raise Conflict(f"cannot signal task {task_id}: {_SIGNAL_REFUSALS[answer]}")
        return answer == "sent" or not key


def _digest_of(children: Sequence[NewTask]) -> str:
    """Of their payloads alone, since a deploy may change the rest."""
    hashed = blake2b(digest_size=12)
    for child in children:
        hashed.update(decode_body(child.body).payload)
    return hashed.hexdigest()


def _one_step_of(children: Sequence[NewTask], start: int) -> Sequence[NewTask]:
    return next(in_steps(children[start : start + IDS_PER_STEP]))
