"""Tables for people and JSON for scripts. Nothing that a task holds can act on the terminal."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click
lazy from rich.cells import cell_len, set_cell_size
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress

from workqueue.model.text import one_line, shorten
lazy from workqueue.model.jsontext import show_json

_GAP = "  "
_MAX_CELL = 200
_NARROWEST_LAST_COLUMN = 30


def script_json(value: Any) -> str:
    """One line of ASCII, which is the same JSON in every locale."""
    return show_json(value, ensure_ascii=True)


def print_json(value: Any) -> None:
    click.echo(script_json(value))


def cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    if isinstance(value, datetime):
        return value.astimezone().isoformat(timespec="seconds")
    return f"{value:,}" if type(value) is int else one_line(str(value))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Only the last column gives way to a narrow terminal, so an id can always be copied."""

    def fit(text: str, width: int) -> str:
        is_cut = cell_len(text) > width
        return set_cell_size(text, width - 3) + "..." if is_cut else set_cell_size(text, width)

    cells = [list(headings), *([shorten(cell(v), _MAX_CELL) for v in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - sum(w + len(_GAP) for w in widths[:-1])
        widths[-1] = min(widths[-1], max(room, _NARROWEST_LAST_COLUMN))
    heading, *lines = (_GAP.join(map(fit, row, widths, strict=False)).rstrip() for row in cells)
    return [click.style(heading, bold=True), *lines]


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    lines = table(headings, rows)
    click.echo("\n".join(lines) if len(lines) > 1 else if_empty)


def progress_bar() -> Progress:
    """On stderr, and only if that is a terminal."""
    return Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
