"""Firing schedules. Every worker fires those set over the API and those in its own code."""

import logging

from workqueue.errors import InvalidInput
from workqueue.model.jsontext import read_json
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.text import one_line
from workqueue.store import Store

logger = logging.getLogger("workqueue")


def declare_schedules(store: Store, schedules: dict[str, ScheduleSpec]) -> None:
    for name, spec in schedules.items():
        store.rules.put_schedule(name, spec, store.tasks.now(), declared=list(schedules))


def fire_due_schedules(store: Store, own_names: list[str]) -> bool:
    """Returns False if one of them could not be read here."""
    now, schedules = store.rules.schedules(own_names, due=True)
    all_were_read = True
    for stored in {schedule["name"]: schedule for schedule in schedules}.values():
        if stored["next"] > now:
            continue
        name = one_line(stored["name"])
        try:
            spec = ScheduleSpec.parse(read_json(stored["definition"]))
        except InvalidInput as error:
            logger.error("This worker cannot fire the schedule %s: %s", name, error)
            all_were_read = False
            continue
        outcome, task_id = store.rules.tick(stored, spec, now)
        if outcome == "skipped":
            logger.warning("Schedule %s skipped a tick: task %s has not ended", name, task_id)
        elif outcome == "fired":
            logger.debug("Schedule %s enqueued task %s", name, task_id)
    return all_were_read
