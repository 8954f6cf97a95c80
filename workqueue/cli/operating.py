"""The commands that look at the queue and steer it."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from workqueue.cli.base import OperatorCommand, config_option

if TYPE_CHECKING:
    from workqueue.admin import Action
    from workqueue.client.app import WorkQueue

Function = Callable[..., None]
COMMANDS: list[click.Command] = []


def _all_of(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


_common_options = _all_of(
    click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts."),
    click.option("--app", "target", metavar="TARGET", help="Use this application's settings."),
    config_option,
)
_filter_options = _all_of(
    click.option("--state", metavar="STATE", help="Only tasks in this state."),
    click.option("--failed", is_flag=True, help="Short for --state failed."),
    click.option("--queue", metavar="NAME", help="Only tasks in this queue."),
    click.option("--type", metavar="TYPE", help="Only tasks of this type."),
    click.option("--search", metavar="TEXT", help="Only with this in the payload or the error."),
    click.option("--group", metavar="ID", help="Only this group from `workqueue failures`."),
)
_selection_options = _all_of(
    click.argument("ids", nargs=-1, metavar="[ID]..."),
    _filter_options,
    click.option("--all", "everything", is_flag=True, help="Every task, with no filter."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask first."),
)
_queues_argument = click.argument("queues", nargs=-1, required=True, metavar="QUEUE...")


def _command(function: Function) -> click.Command:
    """The function is called with the application, and then its own options."""

    @wraps(function)
    def run(target: str | None, config: Path | None, **options: Any) -> None:
        from workqueue.runner.launch import Launch

        function(Launch(target, config).load(), **options)

    command = _common_options(click.command(cls=OperatorCommand)(run))
    assert isinstance(command, click.Command)
    COMMANDS.append(command)
    return command


def _filter(failed: bool, search: str | None, **fields: str | None) -> dict[str, str]:
    if failed and (fields["state"] or "failed").lower() != "failed":
        raise click.UsageError("give --failed or --state, not both")
    if search == "":
        # An unset shell variable must not turn `delete --search "$x"` into "delete all".
        raise click.UsageError("--search is empty")
    fields |= {"q": search, "state": "failed" if failed else fields["state"]}
    return {name: value for name, value in fields.items() if value is not None}


@_command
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
@click.option("--retries", metavar="N", help="Attempts after the first.")
@click.option("--queue", metavar="NAME", help="The queue to put it in.")
@click.option("--delay", metavar="SECONDS", help="Start after this long.")
@click.option("--run-at", metavar="TIME", help="Start at this time, as in 2030-01-31T09:00:00Z.")
@click.option("--backoff", metavar="SECONDS", help="The wait before the first retry.")
@click.option("--timeout", metavar="SECONDS", help="How long an attempt may take.")
@click.option("--id", metavar="ID", help="Sending the same id again makes no second task.")
@click.option("--unique", metavar="KEY", help="One live task at most has this key.")
@click.option("--metadata", metavar="JSON", help="An object to keep with the task.")
@click.option("--depends-on", multiple=True, metavar="ID", help="Run after this one. Repeatable.")
def enqueue(
    app: "WorkQueue",
    task_type: str | None,
    payload: str | None,
    file: TextIO | None,
    wait: bool,
    wait_timeout: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Queue a task with JSON as its payload, or a file of tasks."""
    from workqueue.cli.enqueueing import Enqueuer
    from workqueue.cli.results import print_queued, print_results

    if file is None:
        if task_type is None:
            raise click.UsageError("give a TYPE, or --file")
        queued = Enqueuer(app, flags).one(task_type, payload)
    elif payload is not None or flags["id"] is not None or flags["unique"] is not None:
        raise click.UsageError("JSON, --id and --unique are for one task; put them in the file")
    else:
        queued = Enqueuer(app, flags).from_file(file, task_type)
    if wait or wait_timeout is not None:
        print_results(app.admin, queued.ids, wait_timeout, as_json)
    else:
        print_queued(queued, as_json, is_single=file is None)


@_command
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
def stats(app: "WorkQueue", watch: bool, as_json: bool) -> None:
    """Count each queue's tasks by state."""
    from workqueue.cli.queue_reports import print_stats, watch_stats

    (watch_stats if watch else print_stats)(app.admin, as_json)


@_command
@_filter_options
@click.option("--limit", metavar="N", help="Tasks on a page: 50, or up to 1000.")
@click.option("--cursor", metavar="TEXT", help="Go on from where an earlier page ended.")
@click.option("--all", "every_page", is_flag=True, help="List every page.")
def tasks(app: "WorkQueue", every_page: bool, as_json: bool, **query: Any) -> None:
    """List tasks."""
    from workqueue.cli.task_reports import print_tasks

    print_tasks(app.admin, _filter(**query), every_page, as_json)


@_command
@click.argument("task_id", metavar="ID")
def show(app: "WorkQueue", task_id: str, as_json: bool) -> None:
    """Show one task, with its attempts and their tracebacks."""
    from workqueue.cli.task_reports import print_task

    print_task(app.admin.get(task_id.strip()), as_json)


@_command
def failures(app: "WorkQueue", as_json: bool) -> None:
    """Group the failed tasks by type and error."""
    from workqueue.cli.task_reports import print_failures

    print_failures(app.admin, as_json)


def _steer(
    app: "WorkQueue",
    action: "Action",
    ids: tuple[str, ...],
    everything: bool,
    yes: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    from workqueue.cli.steering import steer_ids, steer_matching

    wanted = _filter(**fields)
    if bool(ids) == bool(wanted or everything):
        raise click.UsageError("give either ids, or a filter such as --failed, or --all")
    if ids:
        steer_ids(app.admin, action, ids, as_json)
    else:
        steer_matching(app.admin, action, wanted, ask=not yes, as_json=as_json)


@_command
@_selection_options
def cancel(app: "WorkQueue", **selection: Any) -> None:
    """Cancel tasks, by id or all that match."""
    _steer(app, "cancel", **selection)


@_command
@_selection_options
def retry(app: "WorkQueue", **selection: Any) -> None:
    """Run failed or canceled tasks again, and delayed ones now."""
    _steer(app, "retry", **selection)


@_command
@_selection_options
def delete(app: "WorkQueue", **selection: Any) -> None:
    """Forget tasks that are not running, by id or all that match."""
    _steer(app, "delete", **selection)


@_command
@_queues_argument
def pause(app: "WorkQueue", queues: tuple[str, ...], as_json: bool) -> None:
    """Stop every worker from taking these queues' tasks."""
    from workqueue.cli.steering import switch_queues

    switch_queues(app.admin, app.admin.pause, queues, as_json)


@_command
@_queues_argument
def resume(app: "WorkQueue", queues: tuple[str, ...], as_json: bool) -> None:
    """Let workers take these queues' tasks again."""
    from workqueue.cli.steering import switch_queues

    switch_queues(app.admin, app.admin.resume, queues, as_json)


@_command
def workers(app: "WorkQueue", as_json: bool) -> None:
    """List the live workers, and what each is running."""
    from workqueue.cli.fleet_reports import print_workers

    print_workers(app.admin, as_json)


@_command
def schedules(app: "WorkQueue", as_json: bool) -> None:
    """List the schedules, with their next and last run."""
    from workqueue.cli.fleet_reports import print_schedules

    print_schedules(app.admin, as_json)


@_command
def limits(app: "WorkQueue", as_json: bool) -> None:
    """List the rate and concurrency limits."""
    from workqueue.cli.fleet_reports import print_limits

    print_limits(app.admin, as_json)
