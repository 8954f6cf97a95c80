"""Schedules and limits."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import msgspec

from workqueue.errors import Conflict
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskOptions
from workqueue.store.limits import StoredLimit, stored_limit
from workqueue.store.new_tasks import from_spec
from workqueue.store.protocol import encode_type, without_none
from workqueue.store.redis.client import Client

# A schedule as lua/schedules.lua gives it.
Stored = dict[str, Any]


class RuleStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def schedules(
        self, names: list[str] | None = None, *, due: bool = False
    ) -> tuple[int, list[Stored]]:
        """Redis's time, and the named schedules (or all). `due` adds the API's that are due."""
        reply = self._client.ask("schedules", names=names, due=due)
        return reply["now"], reply.get("schedules", [])

    def put_schedule(
        self,
        name: str,
        spec: ScheduleSpec,
        now: int,
        worker: str | None = None,
        declared: Sequence[str] | None = None,
    ) -> None:
        """If it is from a worker's code, `declared` is all of that worker's schedules."""
        request = without_none(
            name=name,
            source="api" if declared is None else "code",
            worker=worker,
            declared=declared,
            definition=spec.model_dump_json(exclude_none=True),
            timing=spec.timing,
            next=spec.tick_after(now),
        )
        fields, _ = self._client.run("set_schedule", request, replicate=True)
        if "is_full" in msgspec.json.decode(fields):
            raise Conflict("there are 10,000 schedules, which is the limit")

    def delete_schedule(self, name: str) -> None:
        self._client.ask("set_schedule", name=name, source="api")

    def tick(
        self, schedule: Stored, spec: ScheduleSpec, now: int, registered: TaskOptions | None
    ) -> tuple[str, str | None]:
        """Returns the outcome and the task's id, as lua/tick.lua gives them."""
        due = schedule["next"]
        return self.fire(
            schedule["name"], spec, registered, tick=due, next=spec.tick_after(now, due)
        )

    def fire(
        self, name: str, spec: ScheduleSpec, registered: TaskOptions | None = None, **times: int
    ) -> tuple[str, str | None]:
        """With no `times`, it is a run by hand."""
        task = from_spec(spec.task, registered, schedule=name)
        request = {"name": name, "new_task": task.header(), "overlap": spec.overlap, **times}
        reply = msgspec.json.decode(
            self._client.run("tick", request, [task.body], replicate=not times)[0]
        )
        return reply["outcome"], reply.get("id")

    def limits(self) -> tuple[list[StoredLimit], dict[str, int]]:
        """Those that operators have set; and by encoded name, when those that are paused go on."""
        reply = self._client.ask("limits")
        stored = [msgspec.json.decode(each, type=StoredLimit) for each in reply["blobs"]]
        return stored, reply.get("pauses", {})

    def set_limit(self, name: str, spec: LimitSpec | None, value: str | None) -> None:
        """Sets an operator's limit, or one value's figures, or with no spec removes that."""
        limit = msgspec.json.encode(stored_limit(name, spec, value)).decode() if spec else None
        if "is_full" in self._client.ask(
            "limits", name=encode_type(name), limit=limit, value=value
        ):
            raise Conflict("10,000 values have figures of their own, which is the limit")

    def wake_held_back(self, queues: Iterable[str]) -> None:
        """Have tasks that wait for a limit or a worker judged afresh."""
        for queue, kind in product(queues, ("type", "limit")):
            self._wake(queue, kind=kind)

    def _wake(self, queue: str, **index: Any) -> None:
        cursor = None
        while cursor != "0":
            reply = self._client.ask("wake_wait_sets", queue=queue, cursor=cursor, **index)
            cursor = reply["cursor"]
            for task_type in reply.get("rings", ()):
                self._wake(queue, type=task_type)
