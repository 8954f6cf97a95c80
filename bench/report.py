"""The saved results as Markdown."""

import os
import platform
from collections.abc import Iterable, Sequence

from bench import results
from bench.contenders import ACCELERATORS, CONTENDERS
from bench.postgres import has_postgres, postgres_version
from bench.redis_server import server_version
from bench.results import Comparison, Result
from bench.rows import ROWS, Row

_METHOD = """\
Figures are medians. A ratio above 1 is in WorkQueue's favour, and a percentage is a share of what
the same handler does with no queue. Within a row the contenders take turns, and the ratio is the
median of the turns' ratios, so it can differ from that of the two figures; † marks a ratio of
figures that were not taken in turns. After the first turn only WorkQueue and the leaders run.
Every run has a fresh Redis or Postgres that does not wait for the disk, and one worker process.
A drain is timed from the first handler call, or over a window after a short warm-up, so start-up
is not counted. Drains with options, `unique` or keys are timed whole, from the worker's first move.
WorkQueue's backlog is made by `enqueue_many`; that of a rival on Redis by repeating, with new ids,
the commands that its own client sent for a sample; any under Django by `enqueue`. Delayed tasks
fall due before the worker starts. Recovery timers are at their defaults. The `aenqueue` rows run
everyone on asyncio's own event loop."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def median_text(row: Row, result: Result) -> str:
    return f"{'over ' if result.at_least else ''}{number(result.median)} {row.unit}"


def figure(row: Row, result: Result) -> str:
    notes = sorted({each.note for each in result.outcomes if each.note})
    if not result.values:
        return "; ".join(notes)
    median = median_text(row, result)
    low, high = result.values[0], result.values[-1]
    if len(result.values) == 1:
        notes.insert(0, "1 run")
    elif low != high:
        notes.insert(0, f"{number(low)} to {number(high)}")
    return f"{median} ({'; '.join(notes)})" if notes else median


def ratio_text(comparison: Comparison) -> str:
    if comparison.goal.is_share:
        return f"{comparison.ratio:.1%}"
    digits = 1 if comparison.ratio >= 10 else 2 if comparison.ratio >= 0.1 else 3
    return f"{'over ' if comparison.rival.at_least else ''}{comparison.ratio:.{digits}f}×"


def goal_text(comparison: Comparison) -> str:
    goal = comparison.goal
    if not goal.times:
        return ""
    limit = f", under {goal.under:g} {comparison.row.unit}" if goal.under else ""
    return f"{goal.times:.0%}" if goal.is_share else f"{goal.times:g}×{limit}"


def against_text(comparison: Comparison) -> str:
    title, kind = comparison.rival.contender.title, comparison.goal.against
    return f"{kind}: {title}" if kind else title


def work_text(comparison: Comparison) -> str:
    row = comparison.row
    variants = sum(CONTENDERS[name].role == "ours" for name in row.entrants)
    return f"{row.title}, {comparison.ours.contender.variant}" if variants > 1 else row.title


def markdown() -> str:
    servers = [server_version(), *([postgres_version()] if has_postgres() else [])]
    machine = (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, {', '.join(servers)}."
    )
    goals = _table(
        ("Work", "WorkQueue", "Against", "Their figure", "Ratio", "Goal", "Met"),
        map(_goal_cells, results.comparisons()),
    )
    sections = ("## Goals", goals, machine, _METHOD, "## Every figure", _every_figure())
    return "\n\n".join((*sections, "## Settings", _settings()))


def _goal_cells(comparison: Comparison) -> Sequence[str]:
    verdict = "yes" if comparison.met else "**no**"
    return (
        work_text(comparison),
        median_text(comparison.row, comparison.ours),
        against_text(comparison),
        median_text(comparison.row, comparison.rival),
        ratio_text(comparison) + ("" if comparison.in_turns else " †"),
        goal_text(comparison),
        verdict if comparison.goal.times else "",
    )


def _every_figure() -> str:
    lines = []
    for row in ROWS.values():
        unmeasured = [each for each in results.load(row, row.everyone) if not each.values]
        for rank, result in enumerate(results.ranked(row, row.everyone) + unmeasured):
            lines.append(("" if rank else row.title, result.contender.title, figure(row, result)))
    return _table(("Work", "Contender", "Median (lowest to highest run)"), lines)


def _settings() -> str:
    by_adapter = {contender.adapter: contender for contender in CONTENDERS.values()}
    table = _table(
        ("Installed", "Settings, and when a task counts as finished"),
        (
            (", ".join(each.npm_packages or each.requirements) or "this checkout", each.settings)
            for each in by_adapter.values()
        ),
    )
    return f"{table}\n\nEvery Python rival also has {' and '.join(ACCELERATORS)}."


def _table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * len(headings)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *lines))
