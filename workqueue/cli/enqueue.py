"""`workqueue enqueue`: the same checks as the producer's, and then the same task."""

import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from workqueue.cli.base import Exit, OperatorCommand, note, operator_command
from workqueue.cli.display import print_json, progress_line
from workqueue.model.amounts import counted
from workqueue.model.text import inert_lines
lazy from workqueue.admin import Admin
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.client.submit import TaskRequest, submit
lazy from workqueue.client.task_file import submit_file
lazy from workqueue.model.jsontext import read_json, show_json
lazy from workqueue.model.options import OPTIONS
lazy from workqueue.model.task import TaskOptions
lazy from workqueue.model.views import TaskInfo
lazy from workqueue.store.protocol import Enqueued


class _WithTaskOptions(OperatorCommand):
    """Adds a flag for each option only when it is used, since declaring them takes pydantic."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        for name in [name for name in OPTIONS if all(each.name != name for each in self.params)]:
            option, flag = OPTIONS[name], f"--{name.replace('_', '-')}"
            value: Any = {"metavar": option.metavar} if option.metavar else {"flag_value": "true"}
            click.option(flag, help=option.help, multiple=option.is_list, **value)(self)
        return super().get_params(ctx)


@partial(operator_command, cls=_WithTaskOptions, role="producer")
@click.argument("task_type", required=False, metavar="TYPE")
@click.argument("payload", required=False, metavar="[JSON]")
@click.option(
    "--file",
    type=click.File(encoding="utf-8-sig"),
    help="JSON Lines or a JSON array of tasks, or of payloads if TYPE is given. - is stdin.",
)
@click.option("--wait", is_flag=True, help="Wait for the task to end, and print its result.")
@click.option(
    "--wait-timeout", type=click.IntRange(0, 10**6), metavar="SECONDS", help="--wait, this long."
)
def enqueue(
    app: WorkQueue, wait: bool, wait_timeout: int | None, as_json: bool, **flags: Any
) -> None:
    """Queue a task with JSON as its payload, or a file of tasks."""
    task_type, payload, file = (flags.pop(name) for name in ("task_type", "payload", "file"))
    if file is None and task_type is None:
        raise click.UsageError("give a TYPE, or --file")
    if file and (payload, flags["id"], flags["unique"]) != (None, None, None):
        raise click.UsageError("JSON, --id and --unique are for one task; put them in the file")
    options = _read_options(flags)
    if file is None:
        value = None if payload is None else read_json(payload, "the payload")
        queued = submit(app, [TaskRequest.parse({**options, "type": task_type, "payload": value})])
    else:
        with progress_line("Queueing") as show:
            queued = submit_file(app, file, task_type, options, show)
    if wait or wait_timeout is not None:
        _print_results(app.admin, queued.ids, wait_timeout, as_json)
    else:
        _print_queued(queued, as_json, is_single=file is None, replaces="debounce" in options)


def _read_options(flags: dict[str, Any]) -> dict[str, Any]:
    options = {}
    for name, given in flags.items():
        if given not in (None, ()):
            text = " ".join(given) if OPTIONS[name].is_list else given
            options[name] = OPTIONS[name].from_text(text, f"--{name}")
    TaskOptions.parse(options)
    return options


def _print_queued(queued: Enqueued, as_json: bool, *, is_single: bool, replaces: bool) -> None:
    existing = len(queued.ids) - queued.created
    if as_json and is_single:
        print_json({"id": queued.ids[0], "created": not existing})
    elif as_json:
        print_json({"ids": queued.ids, "created": queued.created})
    elif is_single:
        click.echo(queued.ids[0])
        if existing and replaces:
            note("This task was waiting already, and now has the new payload")
        elif existing:
            note("Nothing new was queued: this task has that id or unique key already")
    else:
        remark = f"; {existing:,} had an id or unique key that is there already" if existing else ""
        click.echo(f"Queued {counted(queued.created, 'task')}{remark}")


def _print_results(admin: Admin, ids: Sequence[str], timeout: float | None, as_json: bool) -> None:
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
            click.echo(show_json(task.result))
        if task.state != "completed":
            _explain(task)
            has_ended = task.ended_at is not None
            exit_code = exit_code or (Exit.TASK_FAILED if has_ended else Exit.STILL_WAITING)
    sys.exit(int(exit_code))


def _explain(task: TaskInfo) -> None:
    if task.ended_at is None:
        reason = f"; it waits for {task.waiting_for}" if task.waiting_for else ""
        note(f"Error: gave up waiting for task {task.id}, whose state is {task.state}{reason}")
        return
    if task.state == "failed" and task.attempts and (traceback := task.attempts[-1].traceback):
        click.echo(inert_lines(traceback.rstrip()), err=True)
    note(f"Error: task {task.id} ended as {task.state}: {task.error}")
