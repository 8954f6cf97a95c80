"""`workqueue cancel`, `retry`, `delete`, `signal`, `pause` and `resume`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from workqueue.cli.base import OperatorCommand, all_of, exit_code_for, note, operator_command
from workqueue.cli.display import cell, print_json, progress_line
from workqueue.cli.tasks import filter_options, read_filter
from workqueue.errors import Conflict, InvalidInput, NotFound, WorkQueueError
from workqueue.model.amounts import counted
lazy from workqueue.admin import PAST_TENSE, STATES_FOR, Action, Admin, Selection, TaskFilter
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.jsontext import read_json
lazy from workqueue.model.task import TaskOptions
lazy from workqueue.model.views import QueueStats

_selection_options = all_of(
    click.argument("ids", nargs=-1, metavar="[ID]..."),
    filter_options,
    click.option("--all", "everything", is_flag=True, help="Every task, with no filter."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask first."),
)
_queues_argument = click.argument("queues", nargs=-1, required=True, metavar="QUEUE...")


def _add_action(action: Action, summary: str) -> None:
    def act(
        app: WorkQueue, ids: list[str], everything: bool, yes: bool, as_json: bool, **fields: Any
    ) -> None:
        wanted = read_filter(**fields)
        if bool(ids) == bool(wanted or everything):
            raise click.UsageError("give either ids, or a filter such as --failed, or --all")
        if ids:
            _act_on_ids(app.admin, action, ids, as_json)
        else:
            _act_on_matching(app.admin, action, wanted, ask=not yes, as_json=as_json)

    act.__name__, act.__doc__ = action, summary
    operator_command(_selection_options(act))


_add_action("cancel", "Cancel tasks, by id or all that match.")
_add_action("retry", "Run failed or canceled tasks again, and delayed ones now.")
_add_action("delete", "Forget tasks that are not running, by id or all that match.")


class _TakesJson(OperatorCommand):
    ignore_unknown_options = True  # -1 is JSON


@partial(operator_command, cls=_TakesJson)
@click.argument("task_id", metavar="ID")
@click.argument("name")
@click.argument("value", required=False, metavar="[JSON]")
@click.option("--id", "signal_id", metavar="KEY", help="Makes a resend harmless.")
def signal(
    app: WorkQueue, task_id: str, name: str, value: str | None, signal_id: str | None, as_json: bool
) -> None:
    """Send a value to a task's receive()."""
    sent = None if value is None else read_json(value, "the value")
    is_new = app.admin.signal(task_id := task_id.strip(), name, sent, id=signal_id)
    if as_json:
        print_json({"duplicate": not is_new})
    else:
        click.echo(f"{'Sent' if is_new else 'Already sent'} {cell(name)} to {task_id}")


@operator_command
@_queues_argument
def pause(app: WorkQueue, queues: tuple[str, ...], as_json: bool) -> None:
    """Stop every worker from taking these queues' tasks."""
    _switch_queues(app.admin, app.admin.pause, queues, as_json)


@operator_command
@_queues_argument
def resume(app: WorkQueue, queues: tuple[str, ...], as_json: bool) -> None:
    """Let workers take these queues' tasks again."""
    _switch_queues(app.admin, app.admin.resume, queues, as_json)


def _act_on_ids(admin: Admin, action: Action, ids: Sequence[str], as_json: bool) -> None:
    """One refusal does not hold up the other ids. The first one sets the exit code."""
    count = exit_code = 0
    for task_id in dict.fromkeys(map(str.strip, ids)):
        warning = admin.sweeps.side_effects(action, [task_id]).warning
        try:
            is_done = admin.apply(action, task_id)
        except (NotFound, Conflict) as error:
            note(f"Error: {error}")
            exit_code = exit_code or exit_code_for(error)
            continue
        count += 1
        if warning:
            note(warning)
        if not as_json:
            click.echo(f"{PAST_TENSE[action]} {task_id}" if is_done else f"Told {task_id} to stop")
    if as_json:
        print_json({"count": count})
    sys.exit(int(exit_code))


def _act_on_matching(
    admin: Admin, action: Action, fields: dict[str, str], *, ask: bool, as_json: bool
) -> None:
    wanted = TaskFilter.parse(fields)
    if set(wanted.states).isdisjoint(STATES_FOR[action]) and wanted.state:
        states = ", ".join(STATES_FOR[action])
        raise InvalidInput(f"cannot {action} {wanted.state} tasks; --state must be one of {states}")
    selection = admin.sweeps.select(action, wanted, at_once=not ask)
    if ask and selection.total:
        _confirm(selection)
        if admin.sweeps.must_ask_again(selection):
            _confirm(selection)
    with progress_line(PAST_TENSE[action]) as show:
        count = admin.sweeps.apply(selection, partial(show, total=selection.total))
    if as_json:
        print_json({"count": count})
    else:
        click.echo(f"{PAST_TENSE[action]} {counted(count, 'task')}")


def _confirm(selection: Selection) -> None:
    """It names the states, as a filter may reach further than meant."""
    amounts = ", ".join(f"{count:,} {state}" for state, count in selection.counts.items())
    if warning := selection.effects.warning:
        note(warning)
    try:
        question = f"{selection.action.title()} the matching tasks ({amounts})?"
        click.confirm(question, abort=True, err=True)
    except click.Abort:
        raise WorkQueueError("nothing was changed; --yes goes ahead without asking") from None


def _switch_queues(
    admin: Admin, switch: Callable[[str], QueueStats], names: Sequence[str], as_json: bool
) -> None:
    for name in names:
        TaskOptions.parse({"queue": name})
    in_use = {queue.name for queue in admin.queue_stats(with_ages=False)}
    queues = [switch(name) for name in names]
    for queue in queues:
        if queue.name not in in_use:
            note(f"Warning: no task is in a queue named {queue.name}; is it spelled right?")
        if not as_json:
            pending = counted(queue.pending, "pending task")
            click.echo(f"{'Paused' if queue.paused else 'Resumed'} {queue.name}, with {pending}")
    if as_json:
        print_json({"queues": queues})
