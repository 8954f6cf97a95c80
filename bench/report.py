"""The saved results as Markdown."""

import os
import platform
from collections.abc import Iterable, Sequence

from bench import results
from bench.contenders import ACCELERATORS, CONTENDERS
from bench.redis_server import server_version
from bench.results import Comparison, Result
from bench.rows import ROWS, Row

_METHOD = """\
Figures are medians, with the lowest and highest run in brackets. A ratio above 1 is in WorkQueue's
favour. Every run has a fresh Redis without persistence, and one worker process. A drain is timed
from the first handler call, or over a window after a short warm-up, so start-up is not counted.
Recovery timers are at their defaults. In close rows, the leaders get more runs.
WorkQueue's backlog is made by `enqueue_many`; a rival's by repeating, with new ids, the commands
that its own client sent for a sample. Delayed tasks fall due before the worker starts."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure(row: Row, result: Result) -> str:
    notes = sorted({each.note for each in result.outcomes if each.note})
    if not result.values:
        return "; ".join(notes)
    median = f"{'over ' if result.at_least else ''}{number(result.median)} {row.unit}"
    low, high = result.values[0], result.values[-1]
    if len(result.values) == 1:
        notes.insert(0, "1 run")
    elif low != high:
        notes.insert(0, f"{number(low)} to {number(high)}")
    return f"{median} ({'; '.join(notes)})" if notes else median


def ratio_text(comparison: Comparison) -> str:
    return f"{'over ' if comparison.rival.at_least else ''}{comparison.ratio:.2f}×"


def work_text(comparison: Comparison) -> str:
    row = comparison.row
    variants = sum(CONTENDERS[name].role == "ours" for name in row.entrants)
    return f"{row.title}, {comparison.ours.contender.variant}" if variants > 1 else row.title


def markdown() -> str:
    machine = (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, {server_version()}."
    )
    goals = _table(
        ("Work", "WorkQueue", "Against", "Their figure", "Ratio", "Goal", "Met"),
        map(_goal_cells, results.comparisons()),
    )
    sections = ("## Goals", goals, machine, _METHOD, "## Every figure", _every_figure())
    return "\n\n".join((*sections, "## Settings", _settings()))


def _goal_cells(comparison: Comparison) -> Sequence[str]:
    row, goal = comparison.row, comparison.goal
    limit = f", under {goal.under:g} {row.unit}" if goal.under else ""
    rival = f": {comparison.rival.contender.title}" if len(goal.rivals) > 1 else ""
    verdict = (
        (f"{goal.times:g}×{limit}", "yes" if comparison.met else "**no**")
        if goal.times
        else ("", "")
    )
    return (
        work_text(comparison),
        figure(row, comparison.ours),
        goal.against + rival,
        figure(row, comparison.rival),
        ratio_text(comparison),
        *verdict,
    )


def _every_figure() -> str:
    lines = []
    for row in ROWS.values():
        unmeasured = [each for each in results.load(row, row.entrants) if not each.values]
        for rank, result in enumerate(results.ranked(row, row.entrants) + unmeasured):
            lines.append(("" if rank else row.title, result.contender.title, figure(row, result)))
    return _table(("Work", "Contender", "Figure"), lines)


def _settings() -> str:
    by_adapter = {contender.adapter: contender for contender in CONTENDERS.values()}
    table = _table(
        ("Installed", "Settings, and when a task counts as finished"),
        (
            (", ".join(each.requirements) or "this checkout", each.settings)
            for each in by_adapter.values()
        ),
    )
    return f"{table}\n\nEvery rival also has {' and '.join(ACCELERATORS)}."


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(headings)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *lines))
