"""`workqueue stats`."""

import time
from contextlib import suppress
from datetime import UTC, datetime

import click

from workqueue.cli.base import operator_command
from workqueue.cli.display import cell, script_json, table
from workqueue.errors import LoginRefused, RedisUnavailable
from workqueue.model.amounts import counted, duration
lazy from workqueue.admin import Admin
lazy from workqueue.client.app import WorkQueue

_REFRESH_SECONDS = 1
_COLUMNS = ("pending", "active", "scheduled", "blocked", "retry", "completed", "failed", "canceled")


def _stats(admin: Admin, as_json: bool) -> str:
    queues, history = admin.queue_stats(), admin.history_stats()
    if as_json:
        return script_json({"queues": queues, "history": history})
    rows = (
        (
            f"{queue.name} (paused)" if queue.paused else queue.name,
            *(getattr(queue, state) for state in _COLUMNS),
            None if queue.oldest_age is None else duration(queue.oldest_age),
        )
        for queue in queues
    )
    workers = admin.workers()
    served = {name for worker in workers for name in worker.queues}
    lines = table(("QUEUE", *map(str.upper, _COLUMNS), "OLDEST"), rows)
    lines.append(f"\n{counted(len(workers), 'live worker')}")
    for queue in queues:
        if queue.held_back:
            held = counted(queue.held_back, "pending task")
            lines.append(
                f"{held} held back in {queue.name}, by {'its pause' if queue.paused else 'limits'}"
            )
        if queue.total_expired:
            lines.append(f"{counted(queue.total_expired, 'task')} expired in {queue.name}")
        if queue.pending and queue.name not in served:
            pending = counted(queue.pending, "pending task")
            lines.append(f"No live worker serves {queue.name}, which has {pending}")
    for count, kind in (
        (history.trimmed_completed, "completed"),
        (history.trimmed_failed, "failed"),
    ):
        if count:
            setting = f"WORKQUEUE_{kind.upper()}_BYTES"
            lines.append(
                f"{counted(count, f'{kind} task')} trimmed early, to stay within {setting}"
            )
    return "\n".join(lines)


@operator_command
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
def stats(app: WorkQueue, watch: bool, as_json: bool) -> None:
    """Count each queue's tasks by state."""
    if watch:
        _watch(app.admin, as_json)
    else:
        click.echo(_stats(app.admin, as_json))


def _watch(admin: Admin, as_json: bool) -> None:
    """An outage is something to see, so it does not end the view."""
    with suppress(KeyboardInterrupt):
        while True:
            try:
                frame = _stats(admin, as_json)
            except LoginRefused:
                raise
            except RedisUnavailable as error:
                frame = script_json({"error": str(error)}) if as_json else cell(str(error))
            if not as_json:
                click.clear()
                frame = f"{cell(datetime.now(UTC))}\n\n{frame}\n"
            click.echo(frame)
            time.sleep(_REFRESH_SECONDS)
