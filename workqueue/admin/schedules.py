"""The operator's actions for schedules."""

from operator import itemgetter
from typing import Any

from workqueue.errors import Conflict, InvalidInput, NotFound
from workqueue.model.fields import NAME_PATTERN, NAME_RULE
from workqueue.model.jsontext import load_json
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.views import ScheduleInfo, ScheduleRun
from workqueue.store import Store


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[ScheduleInfo]:
        """Those set over the API, and those in the code of the live workers, or else the last."""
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
        if (schedule := self.get(name)).source == "code" and schedule.has_worker:
            raise Conflict(f"the schedule {name} is declared in a worker's code; remove it there")
        self._store.rules.delete_schedule(name)

    def run_now(self, name: str) -> ScheduleRun:
        """Enqueue its task once, apart from its ticks, unless the outcome names a reason not to."""
        definition = self.get(name).model_dump(include=set(ScheduleSpec.model_fields))
        outcome, task_id = self._store.rules.fire(name, ScheduleSpec.parse(definition))
        if outcome in ("lost", "refused"):
            cause = "it is gone" if outcome == "lost" else "Redis has refused its task"
            raise Conflict(f"cannot run the schedule {name}: {cause}")
        return ScheduleRun.model_validate({"task_id": task_id, "outcome": outcome})

    def _in_force(self, names: list[str] | None) -> list[ScheduleInfo]:
        _, schedules = self._store.rules.schedules(names)
        fleet = self._store.fleet()
        declared = {*profile.schedules for profile in fleet.profiles}
        found = []
        for stored in sorted(schedules, key=itemgetter("name")):
            name, definition = stored["name"], load_json(stored["definition"].encode())
            is_in_code = stored["source"] == "code"
            profiles = fleet.profiles_for(definition["task"]["type"])
            if not is_in_code or any(name in profile.schedules for profile in profiles):
                found.append(
                    ScheduleInfo(
                        **stored,
                        **definition,
                        has_worker=name in declared if is_in_code else bool(fleet.profiles),
                        next_run=stored["next"],
                        last_task_id=stored.get("last_id"),
                    )
                )
        return found
