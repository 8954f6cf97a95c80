"""`workqueue tasks`, `show` and `failures`."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

import click

from workqueue.admin import Admin
from workqueue.cli.base import note
from workqueue.cli.display import cell, print_json, print_table, readable_json, script_json
from workqueue.model.amounts import counted
from workqueue.model.text import inert_lines
from workqueue.model.views import AttemptInfo, TaskInfo

_MAX_PAGE = 1000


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
        while self._every_page and self.page.next:
            self.page = self._admin.tasks(**{**self._query, "cursor": self.page.next})
            self.scanned += self.page.scanned
            yield from self.page.tasks


def print_tasks(admin: Admin, query: dict[str, Any], every_page: bool, as_json: bool) -> None:
    listing = _Listing(admin, query, every_page)
    if as_json:
        click.echo('{"tasks": [', nl=False)
        for position, task in enumerate(listing):
            click.echo(f"{', ' if position else ''}{script_json(task)}", nl=False)
        click.echo(f'], "next": {script_json(listing.page.next)}, "scanned": {listing.scanned}}}')
        return
    rows = (
        (t.id, t.state, t.queue, t.type, t.created_at, t.error or readable_json(t.payload))
        for t in listing
    )
    headings = ("ID", "STATE", "QUEUE", "TYPE", "CREATED", "ERROR OR PAYLOAD")
    print_table(headings, rows, "No tasks found")
    if listing.page.next:
        note(
            f"Looked at {counted(listing.scanned, 'task')}. "
            f"For more, add --all, or --cursor {listing.page.next}"
        )


def print_task(task: TaskInfo, as_json: bool) -> None:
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
        "Payload": readable_json(task.payload),
        "Metadata": readable_json(task.metadata) if task.metadata else None,
        "Retries left": task.retries,
        "Backoff": f"{task.backoff:g} s" if task.backoff else None,
        "Timeout": f"{task.timeout:g} s" if task.timeout else None,
        "Unique": task.unique,
        "Depends on": " ".join(task.depends_on) or None,
        "Dependents": " ".join(task.dependents) or None,
        "Created": task.created_at,
        "Due": task.run_at,
        "Started": task.started_at,
        "Ended": task.ended_at,
        "Result": readable_json(task.result) if task.state == "completed" else None,
        "Error": task.error,
    }
    for label, value in fields.items():
        if value is not None:
            click.echo(f"{label:<14}{cell(value)}")
    for attempt in task.attempts:
        click.echo(f"\nAttempt {attempt.number} on {cell(attempt.worker)}, {_span(attempt)}")
        if failure := attempt.traceback or attempt.error:
            click.echo(indent(inert_lines(failure.rstrip()), "  "))


def _span(attempt: AttemptInfo) -> str:
    if attempt.ended_at is None:
        return f"since {cell(attempt.started_at)}"
    seconds = (attempt.ended_at - attempt.started_at).total_seconds()
    return f"at {cell(attempt.started_at)}, for {seconds:g} s"


def print_failures(admin: Admin, as_json: bool) -> None:
    failures = admin.failure_groups()
    if as_json:
        print_json(failures)
        return
    rows = ((g.id, g.count, g.last_seen, g.type, g.error) for g in failures.groups)
    print_table(("GROUP", "COUNT", "LAST SEEN", "TYPE", "ERROR"), rows, "No failed tasks")
    if failures.total > len(failures.groups):
        note(f"These are the {len(failures.groups)} largest of {failures.total:,} groups")
