"""Measure WorkQueue against its peers on private Redis servers, and print the table as Markdown.

Peers are installed into .bench/venvs. Results are saved in .bench/results as they come, and the
table shows all that are saved, so a single row or contender can be run again. The report is also
saved as .bench/report.md.
"""

import argparse
import shutil
import sys
from pathlib import Path

from bench import chart, report, results
from bench.contenders import CONTENDERS
from bench.environments import interpreter_for, missing_program
from bench.processes import STATE_DIRECTORY, exit_on_signals
from bench.rows import ROWS, Row
from bench.schedule import Heat


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    for flag, names in (("--rows", list(ROWS)), ("--contenders", list(CONTENDERS))):
        parser.add_argument(
            flag, nargs="+", choices=names, metavar="NAME", help=f"any of {', '.join(names)}"
        )
    parser.add_argument(
        "--all-peers", action="store_true", help="enter every peer, not only a row's known leaders"
    )
    parser.add_argument(
        "--ours",
        action="store_true",
        help="run only WorkQueue's entries, and the baselines that need nothing installed",
    )
    parser.add_argument(
        "--runs", type=int, help="default: 3 in most rows; 0 only reports the saved results"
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


def choose_entrants(row: Row, arguments: argparse.Namespace) -> list[str]:
    if arguments.contenders:
        names = [name for name in row.everyone if name in arguments.contenders]
    else:
        names = list(row.everyone if arguments.all_peers else row.entrants)
    chosen = []
    for contender in (CONTENDERS[name] for name in names):
        if arguments.ours and contender.requirements:
            continue
        if program := missing_program(contender):
            print(f"Skipping {contender.title}: install {program} to run it.", file=sys.stderr)
        else:
            chosen.append(contender.name)
    return chosen


def plan_heats(arguments: argparse.Namespace) -> list[Heat]:
    rows = [ROWS[name] for name in arguments.rows or ROWS]
    if not shutil.which("wrk") and any(row.scenario.measure == "http" for row in rows):
        print("Skipping the HTTP rows: install wrk to run them.", file=sys.stderr)
        rows = [row for row in rows if row.scenario.measure != "http"]
    return [
        Heat(row, names, arguments.runs or row.runs, arguments.fill_limit)
        for row in rows
        if (names := choose_entrants(row, arguments))
    ]


def main() -> int:
    arguments = parse_arguments()
    exit_on_signals()
    heats = [] if arguments.runs == 0 else plan_heats(arguments)
    # Install first, so that no run shares the machine with an installation.
    for name in sorted({name for heat in heats for name in heat.names}):
        interpreter_for(CONTENDERS[name])
    for heat in heats:
        heat.run()
    text = report.markdown()
    print(text)
    STATE_DIRECTORY.mkdir(exist_ok=True)
    (STATE_DIRECTORY / "report.md").write_text(f"{text}\n", "utf-8")
    if arguments.chart:
        arguments.chart.write_text(chart.svg(results.comparisons()), "utf-8")
    return int(any(heat.failed for heat in heats))


if __name__ == "__main__":
    sys.exit(main())
