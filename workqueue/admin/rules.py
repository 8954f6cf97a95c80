"""The operator's actions for schedules and limits."""

from typing import Any, Literal

from workqueue.errors import Conflict, InvalidInput, NotFound
from workqueue.model.fields import NAME_PATTERN, NAME_RULE
from workqueue.model.limit import LimitSpec
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskSpec
from workqueue.model.views import LimitInfo, ScheduleInfo
from workqueue.store import Limit, Store, StoredSchedule, decode_type, from_spec, moment


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[ScheduleInfo]:
        """Those set over the API, and those that a live worker's code declares."""
        declared = self._declared()
        schedules = sorted(self._store.rules.schedules()[1], key=lambda schedule: schedule.name)
        return [_schedule_info(s) for s in schedules if s.source == "api" or s.name in declared]

    def get(self, name: str) -> ScheduleInfo:
        return _schedule_info(self._find(name))

    def put(self, name: str, spec: ScheduleSpec | dict[str, Any]) -> ScheduleInfo:
        """It overrides a schedule of that name in the code."""
        if not NAME_PATTERN.fullmatch(name):
            raise InvalidInput(f"a schedule's name {NAME_RULE}")
        self._store.rules.put_schedule(name, ScheduleSpec.parse(spec), self._store.tasks.now())
        return self.get(name)

    def delete(self, name: str) -> None:
        if self._find(name).source == "code":
            raise Conflict(f"the schedule {name} is declared in a worker's code; remove it there")
        self._store.rules.delete_schedule(name)

    def run_now(self, name: str) -> str:
        """Enqueue its task once, apart from its ticks. Returns the task's id."""
        spec = ScheduleSpec.model_validate_json(self._find(name).definition)
        return self._store.enqueue.one_step([from_spec(spec.task)]).ids[0]

    def _declared(self) -> set[str]:
        workers = self._store.fleet.live_workers()
        return {name for worker in workers for name in worker.profile.schedules}

    def _find(self, name: str) -> StoredSchedule:
        for schedule in self._store.rules.schedules([name])[1]:
            if schedule.source == "api" or name in self._declared():
                return schedule
        raise NotFound(f"there is no schedule named {name[:200]!r}")


def _schedule_info(stored: StoredSchedule) -> ScheduleInfo:
    spec = ScheduleSpec.model_validate_json(stored.definition)
    return ScheduleInfo(
        name=stored.name,
        source=stored.source,
        cron=spec.cron,
        every=spec.every,
        tz=spec.tz,
        overlap=spec.overlap,
        task=spec.task.model_dump(exclude_none=True),
        next_run=moment(stored.next),
        last_run=moment(stored.last_run),
        last_task_id=stored.last_id,
        skips=stored.skips,
        last_skip=moment(stored.last_skip),
    )


class Limits:
    """A limit goes by its type, or by the name that several types share it under."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[LimitInfo]:
        limits: dict[str, LimitInfo] = {}
        for worker in self._store.fleet.live_workers():
            for encoded, limit in worker.profile.limits.items():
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
        name=decode_type(limit.name),
        source=source,
        types=types,
        rate_limit=limit.rate_limit,
        max_running=limit.max_running,
        key=limit.key,
    )
