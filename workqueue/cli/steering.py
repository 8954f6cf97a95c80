"""`workqueue cancel`, `retry`, `delete`, `pause` and `resume`."""

import sys
from collections.abc import Callable, Sequence

import click

from workqueue.admin import STATES_FOR, Action, Admin, TaskFilter
from workqueue.cli.base import exit_code_for, note
from workqueue.cli.display import print_json, progress_bar
from workqueue.errors import Conflict, InvalidInput, NotFound, WorkQueueError
from workqueue.model.amounts import counted
from workqueue.model.task import TaskOptions
from workqueue.model.views import QueueStats

_DONE: dict[Action, str] = {"cancel": "Canceled", "retry": "Retried", "delete": "Deleted"}
_MAX_COUNTED = 10_000


def steer_ids(admin: Admin, action: Action, ids: Sequence[str], as_json: bool) -> None:
    """One refusal does not hold up the other ids. The first one sets the exit code."""
    count = exit_code = 0
    for task_id in dict.fromkeys(map(str.strip, ids)):
        try:
            is_done = admin.apply(action, task_id)
        except (NotFound, Conflict) as error:
            note(f"Error: {error}")
            exit_code = exit_code or exit_code_for(error)
            continue
        count += 1
        if not as_json:
            click.echo(f"{_DONE[action]} {task_id}" if is_done else f"Told {task_id} to stop")
    if as_json:
        print_json({"count": count})
    sys.exit(int(exit_code))


def steer_matching(
    admin: Admin, action: Action, fields: dict[str, str], *, ask: bool, as_json: bool
) -> None:
    wanted = TaskFilter.parse(fields)
    if wanted.state and wanted.state not in STATES_FOR[action]:
        states = ", ".join(STATES_FOR[action])
        raise InvalidInput(f"cannot {action} {wanted.state} tasks; --state must be one of {states}")
    count = 0
    if not ask or _confirm(admin, action, fields):
        with progress_bar() as bar:
            line = bar.add_task(_DONE[action], total=None)
            count = admin.apply_to_matching(
                action, lambda done: bar.update(line, completed=done), **fields
            )
    if as_json:
        print_json({"count": count})
    else:
        click.echo(f"{_DONE[action]} {counted(count, 'task')}")


def _confirm(admin: Admin, action: Action, fields: dict[str, str]) -> bool:
    """False if nothing matches. It names the states, as a filter may reach further than meant."""
    counts = admin.count_matching(action, _MAX_COUNTED, **fields)
    if not counts:
        return False
    amounts = ", ".join(
        f"over {_MAX_COUNTED:,} {state}" if count > _MAX_COUNTED else f"{count:,} {state}"
        for state, count in counts.items()
    )
    try:
        return click.confirm(
            f"{action.title()} the matching tasks ({amounts})?", abort=True, err=True
        )
    except click.Abort:
        raise WorkQueueError("nothing was changed; --yes goes ahead without asking") from None


def switch_queues(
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
