"""Schedules and limits."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.json import decode

from workqueue.errors import Conflict
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.store.new_tasks import NewTask
from workqueue.store.protocol import (
    Limit,
    Message,
    StoredSchedule,
    encode_type,
    without_none,
)
from workqueue.store.redis.client import Client


class _Schedules(Message):
    now: int
    schedules: list[StoredSchedule] = []


class Tick(Message):
    outcome: Literal["fired", "skipped", "lost"]
    id: str = ""


def stored_limit(name: str, spec: LimitSpec) -> Limit:
    limit = Limit(encode_type(name), spec.rate_limit, max_running=spec.max_running, key=spec.key)
    if rate := spec.rate():
        limit.starts, limit.window = rate[0], rate[1] * 1000
    return limit


class RuleStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def schedules(
        self, names: Sequence[str] | None = None, *, due: bool | None = None
    ) -> tuple[int, list[StoredSchedule]]:
        """Redis's time, and the named schedules (or all). `due` adds the API's that are due."""
        fields, _ = self._client.run("schedules", without_none(names=names, due=due))
        reply = decode(fields, type=_Schedules)
        return reply.now, reply.schedules

    def put_schedule(
        self, name: str, spec: ScheduleSpec, now: int, *, declared: Sequence[str] | None = None
    ) -> None:
        """`declared` is all of a worker's own schedules, if this is one of them."""
        request = without_none(
            name=name,
            source="api" if declared is None else "code",
            declared=declared,
            definition=spec.model_dump_json(exclude_none=True),
            timing=spec.timing,
            next=spec.tick_after(now),
        )
        reply = decode(self._client.run("set_schedule", request, replicate=True)[0])
        if reply.get("is_full"):
            raise Conflict("there are 10,000 schedules, which is the limit")

    def delete_schedule(self, name: str) -> None:
        self._client.ask("set_schedule", name=name, source="api")

    def tick(self, schedule: StoredSchedule, task: NewTask, next_tick: int, overlap: bool) -> Tick:
        request = {
            "name": schedule.name,
            "tick": schedule.next,
            "next": next_tick,
            "overlap": overlap,
            "new_task": task.header(),
        }
        return decode(self._client.run("tick", request, [task.body])[0], type=Tick)

    def limits(self) -> list[Limit]:
        """Those that operators have set."""
        return [decode(limit, type=Limit) for limit in self._client.run("limits", {})[1]]

    def set_limit(self, name: str, spec: LimitSpec | None) -> None:
        """Sets an operator's limit, or with no spec removes it."""
        limit = msgspec.json.encode(stored_limit(name, spec)).decode() if spec else None
        self._client.ask("limits", name=encode_type(name), limit=limit)

    def wake_held_back(self, queues: Iterable[str]) -> None:
        """Have tasks that wait for a limit judged afresh."""
        for queue in queues:
            cursor = None
            while cursor != "0":
                cursor = self._client.ask("wake_wait_sets", queue=queue, cursor=cursor or "0")[
                    "cursor"
                ]
