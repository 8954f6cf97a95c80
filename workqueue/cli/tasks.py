"""`workqueue tasks`, `show` and `failures`."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

import click

from workqueue.cli.base import all_of, note, operator_command
from workqueue.cli.display import cell, print_json, print_table, script_json, table
from workqueue.model.amounts import counted
from workqueue.model.text import inert_lines
lazy from workqueue.admin import Admin
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.jsontext import show_json
lazy from workqueue.model.options import shown_options
lazy from workqueue.model.views import AttemptInfo, StepInfo, TaskInfo

_MAX_PAGE = 1000

filter_options = all_of(
    click.option(
        "--state", metavar="STATE", help="Only tasks in this state, or all that are waiting."
    ),
    click.option("--failed", is_flag=True, help="Short for --state failed."),
    click.option("--queue", metavar="NAME", help="Only tasks in this queue."),
    click.option("--type", metavar="TYPE", help="Only tasks of this type."),
    click.option(
        "--search", metavar="TEXT", help="Only with this in its payload, metadata or error."
    ),
    click.option("--group", metavar="ID", help="Only this group from `workqueue failures`."),
    click.option("--parent", metavar="ID", help="Only the children of this task's maps."),
    click.option("--under", metavar="LIMIT", help="Only tasks under this limit."),
    click.option("--value", metavar="VALUE", help="Only with this value of that limit's key."),
)


def read_filter(failed: bool, search: str | None, **fields: str | None) -> dict[str, str]:
    if failed and (fields["state"] or "failed").lower() != "failed":
        raise click.UsageError("give --failed or --state, not both")
    if search == "":
        # An unset shell variable must not turn `delete --search "$x"` into "delete all".
        raise click.UsageError("--search is empty")
    fields |= {"q": search, "state": "failed" if failed else fields["state"]}
    return {name: value for name, value in fields.items() if value is not None}


class _Listing:
    """Hands out tasks a page at a time, since all of them may not fit in memory."""

    def __init__(self, admin: Admin, query: dict[str, Any], every_page: bool) -> None:
        self._admin = admin
        self._query = {"limit": _MAX_PAGE, **query} if every_page else query
        self._every_page = every_page
        self.page = admin.tasks(**self._query)
        self.scanned = self.page.scanned

    def __iter__(self) -> Iterator[TaskInfo]:
        yield from self.page.tasks
        # A search that has found nothing yet goes on by itself.
        while self.page.next and (self._every_page or not self.page.tasks):
            self.page = self._admin.tasks(**{**self._query, "cursor": self.page.next})
            self.scanned += self.page.scanned
            yield from self.page.tasks


@operator_command
@filter_options
@click.option("--limit", metavar="N", help="Tasks on a page: 50, or up to 1000.")
@click.option("--cursor", metavar="TEXT", help="Go on from where an earlier page ended.")
@click.option("--all", "every_page", is_flag=True, help="List every page.")
def tasks(app: WorkQueue, every_page: bool, as_json: bool, **query: Any) -> None:
    """List tasks."""
    listing = _Listing(app.admin, read_filter(**query), every_page)
    if as_json:
        click.echo('{"tasks": [', nl=False)
        for position, task in enumerate(listing):
            click.echo(f"{', ' if position else ''}{script_json(task)}", nl=False)
        click.echo(f'], "next": {script_json(listing.page.next)}, "scanned": {listing.scanned}}}')
        return
    rows = (
        (t.id, t.state, t.queue, t.type, t.created_at, t.error or show_json(t.payload))
        for t in listing
    )
    headings = ("ID", "STATE", "QUEUE", "TYPE", "CREATED", "ERROR OR PAYLOAD")
    print_table(headings, rows, "No tasks found")
    if cursor := listing.page.next:
        scanned = counted(listing.scanned, "task")
        note(f"Looked at {scanned}. For more, add --all, or --cursor {cursor}")


@operator_command
@click.argument("task_id", metavar="ID")
def show(app: WorkQueue, task_id: str, as_json: bool) -> None:
    """Show one task, with its steps, its attempts, their tracebacks and its log."""
    task = app.admin.get(task_id.strip())
    if as_json:
        print_json(task)
        return
    progress = task.progress
    is_canceling = task.cancel_requested and task.state == "active"
    fields = {
        "Id": task.id,
        "Type": task.type,
        "State": f"{task.state} (told to cancel)" if is_canceling else task.state,
        "Waiting for": task.waiting_for,
        "Progress": progress and f"{progress.fraction:.0%} {progress.message or ''}".strip(),
        "Queue": task.queue,
        "Payload": show_json(task.payload),
        "Metadata": show_json(task.metadata) if task.metadata else None,
        "Retries left": task.retries if task.retries_known else "as its handler says",
        **shown_options(task),
        "Depends on": " ".join(task.depends_on) or None,
        "Dependents": " ".join(task.dependents) or None,
        "Mapped by": task.mapped_by,
        "Schedule": task.schedule,
        "Created": task.created_at,
        "Due": task.run_at,
        "Expires at": task.expires_at,
        "Started": task.started_at,
        "Ended": task.ended_at,
        "Result": show_json(task.result) if task.state == "completed" else None,
        "Error": task.error,
    }
    for label, value in fields.items():
        if value is not None:
            click.echo(f"{label:<14}{cell(value)}")
    if task.steps:
        rows = ((s.kind, s.state, s.started_at, _length(s), s.name) for s in task.steps)
        click.echo("\n".join(["", *table(("STEP", "STATE", "STARTED", "TOOK", "NAME"), rows)]))
    for attempt in task.attempts:
        click.echo(f"\nAttempt {attempt.number} on {cell(attempt.worker)}, {_span(attempt)}")
        if failure := attempt.traceback or attempt.error:
            click.echo(indent(inert_lines(failure.rstrip()), "  "))
        if attempt.runs_on:
            click.echo("  Its handler still runs.")
        elif attempt.finished_at:
            click.echo(f"  Its handler ran on, and finished at {cell(attempt.finished_at)}.")
    if task.logs:
        click.echo("\nLog\n" + indent(inert_lines("\n".join(task.logs)), "  "))


def _length(span: AttemptInfo | StepInfo) -> str | None:
    return f"{(span.ended_at - span.started_at).total_seconds():g} s" if span.ended_at else None


def _span(attempt: AttemptInfo) -> str:
    if attempt.state == "lost":
        return f"from {cell(attempt.started_at)} until that worker was lost"
    if attempt.ended_at is None:
        return f"since {cell(attempt.started_at)}"
    return f"at {cell(attempt.started_at)}, for {_length(attempt)}"


@operator_command
def failures(app: WorkQueue, as_json: bool) -> None:
    """Group the failed tasks by type and cause."""
    failures = app.admin.failure_groups()
    if as_json:
        print_json(failures)
        return
    rows = ((g.id, g.count, g.last_seen, g.type, g.raised_at, g.headline) for g in failures.groups)
    headings = ("GROUP", "COUNT", "LAST SEEN", "TYPE", "RAISED AT", "ERROR")
    print_table(headings, rows, "No failed tasks")
    if failures.total > len(failures.groups):
        note(f"These are the {len(failures.groups)} largest of {failures.total:,} groups")
