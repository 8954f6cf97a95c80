"""What `workqueue enqueue` prints: the ids, or with --wait the results."""

import sys
import time
from collections.abc import Sequence

import click

from workqueue.admin import Admin
from workqueue.cli.base import Exit, note
from workqueue.cli.display import print_json, readable_json
from workqueue.model.amounts import counted
from workqueue.model.task import ENDED_STATES
from workqueue.model.text import inert_lines
from workqueue.model.views import TaskInfo
from workqueue.store import Enqueued


def print_queued(queued: Enqueued, as_json: bool, *, is_single: bool) -> None:
    existing = len(queued.ids) - queued.created
    if as_json and is_single:
        print_json({"id": queued.ids[0], "created": not existing})
    elif as_json:
        print_json({"ids": queued.ids, "created": queued.created})
    elif is_single:
        click.echo(queued.ids[0])
        if existing:
            note("Nothing new was queued: this task has that id or unique key already")
    else:
        remark = f"; {existing:,} had an id or unique key that is there already" if existing else ""
        click.echo(f"Queued {counted(queued.created, 'task')}{remark}")


def print_results(admin: Admin, ids: Sequence[str], timeout: float | None, as_json: bool) -> None:
    """A line for each task, in order. The first that did not complete sets the exit code."""
    deadline = None if timeout is None else time.monotonic() + timeout
    if ids and not admin.workers():
        note("No worker is live; waiting for one")
    exit_code = 0
    for task_id in ids:
        task = admin.wait(task_id, deadline and max(deadline - time.monotonic(), 0))
        if as_json:
            print_json(task)
        elif task.state == "completed" or len(ids) > 1:
            click.echo(readable_json(task.result))
        if task.state != "completed":
            _explain(task)
            has_ended = task.state in ENDED_STATES
            exit_code = exit_code or (Exit.TASK_FAILED if has_ended else Exit.STILL_WAITING)
    sys.exit(int(exit_code))


def _explain(task: TaskInfo) -> None:
    if task.state not in ENDED_STATES:
        reason = f"; it waits for {task.waiting_for}" if task.waiting_for else ""
        note(f"Error: gave up waiting for task {task.id}, whose state is {task.state}{reason}")
        return
    if task.state == "failed" and task.attempts and (traceback := task.attempts[-1].traceback):
        click.echo(inert_lines(traceback.rstrip()), err=True)
    note(f"Error: task {task.id} ended as {task.state}: {task.error}")
