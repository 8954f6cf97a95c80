"""`workqueue limits` and `limit`."""

from collections.abc import Iterator
from typing import Any

import click

from workqueue.cli.base import operator_command
from workqueue.cli.display import cell, print_json, print_table
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.model.views import LimitInfo


def _rows(limit: LimitInfo) -> Iterator[tuple[object, ...]]:
    key, types = f"{limit.key} (ordered)" if limit.ordered else limit.key, ", ".join(limit.types)
    figures = limit.rate_limit, limit.max_running
    yield limit.name, *figures, key, limit.source, limit.running, limit.held, types
    for own in limit.values:
        figures = own.rate_limit or limit.rate_limit, own.max_running or limit.max_running
        yield limit.name, *figures, f"{limit.key or 'value'}={own.value}", "api", None, None, types


def _print_limits(limits: list[LimitInfo]) -> None:
    headings = ("NAME", "RATE", "MAX RUNNING", "KEY", "SOURCE", "RUNNING", "HELD", "TYPES")
    print_table(headings, [*_rows(each) for each in limits], "No limits")
    for each in limits:
        if each.busiest:
            values = ", ".join(f"{u.value or 'no value'} ({u.waiting:,})" for u in each.busiest)
            click.echo(cell(f"{each.name} has the most waiting for {values}"))
        if each.paused_until:
            part = f", for some values of {each.key}," if each.key else ""
            click.echo(cell(f"{each.name} is paused{part} until {cell(each.paused_until)}"))


@operator_command
def limits(app: WorkQueue, as_json: bool) -> None:
    """List the rate and concurrency limits."""
    limits = app.admin.limits.all()
    return print_json({"limits": limits}) if as_json else _print_limits(limits)


@operator_command
@click.argument("name")
@click.option("--rate-limit", metavar="RATE", help="Like 10/s, 100/10s or 1000/d.")
@click.option("--max-running", metavar="N", help="The most attempts at once.")
@click.option("--key", metavar="FIELD", help="The payload field whose values take turns.")
@click.option("--ordered", is_flag=True, help="One at a time for each value, in order.")
@click.option("--value", help="Only for this value of the limit's key.")
@click.option(
    "--delete", is_flag=True, help="Remove what was set here or over the API; end a pause."
)
def limit(
    app: WorkQueue, name: str, value: str | None, delete: bool, as_json: bool, **figures: Any
) -> None:
    """Change or remove the limit on a type, or a shared limit by its NAME.

    What you leave out stays as it is. To drop one figure, give it as "".
    """
    if delete:
        if any(figures.values()):
            raise click.UsageError("--delete takes no figures")
        app.admin.limits.delete(name, value=value)
        return print_json({"deleted": True}) if as_json else click.echo("Deleted")
    changes = {flag: given or None for flag, given in figures.items() if given not in (None, False)}
    spec = app.admin.limits.changed(name, changes, value=value)
    app.registry.check_override(name, spec)
    changed = app.admin.limits.put(name, spec, value=value)
    return print_json(changed) if as_json else _print_limits([changed])
