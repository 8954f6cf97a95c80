"""Measure WorkQueue against its peers on private Redis servers, and print the table as Markdown.

Peers are installed into .bench/venvs. Results are saved in .bench/results as they come, and the
table shows all that are saved, so a single row or contender can be run again.
"""

import argparse
import shutil
import sys
from pathlib import Path

from bench import chart, report, results
from bench.contenders import CONTENDERS
from bench.environments import interpreter_for
from bench.processes import exit_on_signals
from bench.rows import ROWS
from bench.schedule import Heat


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    for flag, names in (("--rows", list(ROWS)), ("--contenders", list(CONTENDERS))):
        parser.add_argument(
            flag,
            nargs="+",
            choices=names,
            default=names,
            metavar="NAME",
            help=f"default: all of {', '.join(names)}",
        )
    parser.add_argument("--ours", action="store_true", help="run only WorkQueue's entries")
    parser.add_argument(
        "--runs", type=int, default=3, help="default: 3; 0 only reports the saved results"
    )
    parser.add_argument(
        "--fill-limit",
        type=float,
        default=60,
        metavar="SECONDS",
        help="skip a rival whose backlog would take longer than this to fill (default: 60)",
    )
    parser.add_argument("--chart", type=Path, metavar="PATH", help="also write an SVG chart")
    return parser.parse_args()


def plan_heats(arguments: argparse.Namespace) -> list[Heat]:
    chosen = [n for n in arguments.contenders if CONTENDERS[n].role == "ours" or not arguments.ours]
    rows = [ROWS[name] for name in arguments.rows]
    if not shutil.which("wrk") and any(row.scenario.measure == "http" for row in rows):
        print("Skipping the HTTP rows: install wrk to run them.", file=sys.stderr)
        rows = [row for row in rows if row.scenario.measure != "http"]
    return [
        Heat(row, names, arguments.runs, arguments.fill_limit)
        for row in rows
        if (names := [name for name in row.entrants if name in chosen])
    ]


def main() -> int:
    arguments = parse_arguments()
    exit_on_signals()
    heats = plan_heats(arguments) if arguments.runs > 0 else []
    # Install first, so that no run shares the machine with an installation.
    for name in sorted({name for heat in heats for name in heat.names}):
        interpreter_for(CONTENDERS[name])
    for heat in heats:
        heat.run()
    print(report.markdown())
    if arguments.chart:
        arguments.chart.write_text(chart.svg(results.comparisons()), "utf-8")
    return int(any(heat.failed for heat in heats))


if __name__ == "__main__":
    sys.exit(main())
