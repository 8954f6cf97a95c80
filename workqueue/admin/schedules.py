"""The operator's actions for schedules."""

from operator import itemgetter
from typing import Any

from workqueue.errors import Conflict, InvalidInput, NotFound
from workqueue.model.fields import NAME_PATTERN, NAME_RULE
from workqueue.model.jsontext import load_json
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.task import TaskSpec
from workqueue.model.views import ScheduleInfo
from workqueue.store import Store, from_spec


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
