"""`workqueue workers` and `schedules`."""

from collections import Counter

from workqueue.cli.base import operator_command
from workqueue.cli.display import print_json, print_table
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.views import ScheduleInfo, WorkerInfo

_MAX_RUNNING_NAMED = 3


def _running(worker: WorkerInfo) -> str:
    if len(worker.running) <= _MAX_RUNNING_NAMED:
        return ", ".join(f"{task.type} {task.id}" for task in worker.running)
    counts = Counter(task.type for task in worker.running)
    return ", ".join(f"{count} × {task_type}" for task_type, count in counts.most_common())


@operator_command
def workers(app: WorkQueue, as_json: bool) -> None:
    """List the live workers, and what each is running."""
    workers = app.admin.workers()
    if as_json:
        return print_json({"workers": workers})
    rows = (
        (
            f"{worker.id} (stopping)" if worker.stopping else worker.id,
            worker.started_at,
            ",".join(worker.queues),
            ", ".join(f"{pool} {size}" for pool, size in worker.concurrency.items()),
            _running(worker),
        )
        for worker in workers
    )
    return print_table(("WORKER", "STARTED", "QUEUES", "POOLS", "RUNNING"), rows, "No live workers")


def _timing(schedule: ScheduleInfo) -> str:
    return f"{schedule.cron} ({schedule.tz})" if schedule.cron else f"every {schedule.every:g} s"


@operator_command
def schedules(app: WorkQueue, as_json: bool) -> None:
    """List the schedules, with their next and last run."""
    schedules = app.admin.schedules.all()
    if as_json:
        return print_json({"schedules": schedules})
    rows = (
        (s.name, _timing(s), s.next_run, s.last_run, s.skips, s.source, s.task["type"])
        for s in schedules
    )
    headings = ("NAME", "WHEN", "NEXT RUN", "LAST RUN", "SKIPS", "SOURCE", "TYPE")
    return print_table(headings, rows, "No schedules")
