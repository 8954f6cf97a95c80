"""Firing schedules. Every worker fires those set over the API and those in its own code."""

import logging
from collections.abc import Iterable

from workqueue.client.app import WorkQueue
from workqueue.errors import InvalidInput
from workqueue.model.jsontext import read_json
from workqueue.model.schedule import ScheduleSpec
from workqueue.model.text import one_line

logger = logging.getLogger("workqueue")


def declare_schedules(app: WorkQueue, worker: str, names: Iterable[str]) -> None:
    """They hold until that worker has gone, or a newer one declares them."""
    store, schedules = app.store, app.registry.schedules
    for name in names:
        store.rules.put_schedule(name, schedules[name], store.tasks.now(), worker, list(schedules))


def fire_due_schedules(app: WorkQueue, own: list[str]) -> bool:
    """Returns False if one of them could not be read here."""
    now, schedules = app.store.rules.schedules(own, due=True)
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
        # The worker that fires one of the API's is any at all, so its handlers have no say.
        handler = app.registry.handlers.get(spec.task.type) if stored["source"] == "code" else None
        outcome, task_id = app.store.rules.tick(
            stored, spec, now, handler.options if handler else None
        )
        if outcome == "enqueued":
            logger.debug("Schedule %s enqueued task %s", name, task_id)
        elif outcome == "refused":
            logger.warning("Schedule %s skipped a tick: its task was refused", name)
        elif outcome != "lost":
            logger.warning("Schedule %s skipped a tick: task %s has not ended", name, task_id)
    return all_were_read
