"""`workqueue workers`, `types` and `schedules`."""

from collections import Counter

import click

from workqueue.cli.base import operator_command
from workqueue.cli.display import cell, print_json, print_table
from workqueue.model.amounts import counted, exact_duration, latency, per_time, percent
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.views import ScheduleInfo, Spread, WorkerInfo

_MAX_RUNNING_NAMED = 3


def _running(worker: WorkerInfo) -> str:
    names = [f"{task.type} {task.id}" for task in worker.running]
    if len(names) > _MAX_RUNNING_NAMED:
        counts = Counter(task.type for task in worker.running)
        names = [f"{count} × {task_type}" for task_type, count in counts.most_common()]
    if worker.running_on:
        names.append(f"{len(worker.running_on)} told to stop")
    return ", ".join(names)


@operator_command
def workers(app: WorkQueue, as_json: bool) -> None:
    """List the live workers and what each is running, and those that died lately."""
    fleet = app.admin.fleet()
    if as_json:
        print_json(fleet)
        return
    rows = (
        (
            f"{worker.id} (stopping)" if worker.stopping else worker.id,
            worker.started_at,
            ",".join(worker.queues),
            ", ".join(f"{pool} {size}" for pool, size in worker.concurrency.items()),
            _running(worker),
        )
        for worker in fleet.workers
    )
    print_table(("WORKER", "STARTED", "QUEUES", "POOLS", "RUNNING"), rows, "No live workers")
    for dead in fleet.dead:
        fate = ", since taken back" if dead.is_recovered else ", yet to be taken back"
        held = counted(dead.tasks, "task") + (fate if dead.tasks else "")
        click.echo(cell(f"Gone: {dead.id}, last heard at {cell(dead.seen_at)}, with {held}"))


def _times(spread: Spread | None) -> tuple[str | None, str | None]:
    return (latency(spread.median), latency(spread.p95)) if spread else (None, None)


@operator_command
@click.option("--span", default="hour", metavar="SPAN", help="The last hour, or day.")
def types(app: WorkQueue, span: str, as_json: bool) -> None:
    """Show each type's rate, failures, waits and run times, the slowest first."""
    types = app.admin.types(span)
    if as_json:
        return print_json({"types": types})
    rows = (
        (
            *_times(t.run),
            *_times(t.wait),
            t.attempts,
            per_time(t.rate),
            percent(t.failure_share),
            t.type,
        )
        for t in types
    )
    headings = ("RUN", "RUN P95", "WAIT", "WAIT P95", "ATTEMPTS", "RATE", "FAILED", "TYPE")
    return print_table(headings, rows, f"No attempt has ended in the last {span.lower()}")


def _timing(schedule: ScheduleInfo) -> str:
    every = schedule.every
    return f"every {exact_duration(every)}" if every else f"{schedule.cron} ({schedule.tz})"


@operator_command
def schedules(app: WorkQueue, as_json: bool) -> None:
    """List the schedules, with their next and last run."""
    schedules = app.admin.schedules.all()
    if as_json:
        print_json({"schedules": schedules})
        return
    rows = (
        (s.name, _timing(s), s.next_run, s.last_run, s.skips, s.source, s.task["type"])
        for s in schedules
    )
    headings = ("NAME", "WHEN", "NEXT RUN", "LAST RUN", "SKIPS", "SOURCE", "TYPE")
    print_table(headings, rows, "No schedules")
    if idle := [schedule.name for schedule in schedules if not schedule.has_worker]:
        click.echo(cell(f"No live worker fires {', '.join(idle)}"))
