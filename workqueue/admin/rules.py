"""The operator's actions for schedules and limits."""

from operator import itemgetter
from typing import Any, Literal

from msgspec.structs import asdict

from workqueue.errors import Conflict, InvalidInput, NotFound
from workqueue.model.fields import NAME_PATTERN, NAME_RULE
from workqueue.model.jsontext import load_json
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskSpec
from workqueue.model.views import LimitInfo, ScheduleInfo
from workqueue.store import Store, from_spec
from workqueue.store.protocol import Limit, decode_type


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[ScheduleInfo]:
        """Those set over the API, and those that a live worker's code declares."""
        return self._in_force(None)

    def get(self, name: str) -> ScheduleInfo:
        for schedule in self._in_force([name]):
            return schedule
        raise NotFound(f"there is no schedule named {name[:200]!r}")

    def put(self, name: str, spec: ScheduleSpec | dict[str, Any]) -> ScheduleInfo:
        """It overrides a schedule of that name in the code."""
        if not NAME_PATTERN.fullmatch(name):
            raise InvalidInput(f"a schedule's name {NAME_RULE}")
        self._store.rules.put_schedule(name, ScheduleSpec.parse(spec), self._store.tasks.now())
        return self.get(name)

    def delete(self, name: str) -> None:
        if self.get(name).source == "code":
            raise Conflict(f"the schedule {name} is declared in a worker's code; remove it there")
        self._store.rules.delete_schedule(name)

    def run_now(self, name: str) -> str:
        """Enqueue its task once, apart from its ticks. Returns the task's id."""
        return self._store.enqueue.one_step([from_spec(TaskSpec.parse(self.get(name).task))]).ids[0]

    def _in_force(self, names: list[str] | None) -> list[ScheduleInfo]:
        _, schedules = self._store.rules.schedules(names)
        has_code = any(stored["source"] == "code" for stored in schedules)
        workers = self._store.live_workers() if has_code else []
        declared = {name for _, profile in workers for name in profile.schedules}
        return [
            ScheduleInfo(
                **stored,
                **load_json(stored["definition"].encode()),
                next_run=stored["next"],
                last_task_id=stored.get("last_id"),
            )
            for stored in sorted(schedules, key=itemgetter("name"))
            if stored["source"] == "api" or stored["name"] in declared
        ]


class Limits:
    """A limit goes by its type, or by the name that several types share it under."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[LimitInfo]:
        limits: dict[str, LimitInfo] = {}
        for _, profile in self._store.live_workers():
            for encoded, limit in profile.limits.items():
                info = limits.setdefault(limit.name, _limit_info(limit, "code", []))
                info.types = sorted({*info.types, decode_type(encoded)})
        for limit in self._store.rules.limits():
            declared = limits.get(limit.name)
            types = declared.types if declared else [decode_type(limit.name)]
            limits[limit.name] = _limit_info(limit, "api", types)
        return sorted(limits.values(), key=lambda limit: limit.name)

    def get(self, name: str) -> LimitInfo:
        if limit := self._find(name):
            return limit
        raise NotFound(f"there is no limit on {name[:200]!r}")

    def put(self, name: str, spec: LimitSpec | dict[str, Any]) -> LimitInfo:
        """It overrides a limit in the code."""
        TaskSpec.parse({"type": name})
        known = self._find(name)
        self._change(known.name if known else name, LimitSpec.parse(spec))
        return self.get(name)

    def delete(self, name: str) -> None:
        """A limit in the code, if there is one, holds again."""
        limit = self.get(name)
        if limit.source == "code":
            raise Conflict(
                f"the limit {limit.name} is declared in a worker's code; remove it there"
            )
        self._change(limit.name, None)

    def _find(self, name: str) -> LimitInfo | None:
        found = [limit for limit in self.all() if name == limit.name or name in limit.types]
        return min(found, key=lambda limit: limit.source != "api", default=None)

    def _change(self, name: str, spec: LimitSpec | None) -> None:
        self._store.rules.set_limit(name, spec)
        self._store.rules.wake_held_back(self._store.tasks.queues_with_pending())


def _limit_info(limit: Limit, source: Literal["api", "code"], types: list[str]) -> LimitInfo:
    return LimitInfo(
        **asdict(limit) | {"name": decode_type(limit.name)}, source=source, types=types
    )
