"""Measure WorkQueue at scale on private Redis servers, and print the figures as Markdown."""

import argparse

from bench.processes import exit_on_signals
from bench.redis_server import server_version
from bench.scale import admin, backlog, fleet, waiting
from bench.scale.rig import rig

STUDIES = {
    "backlog": backlog.drain_by_size,
    "maxmemory": backlog.through_small_memory,
    "states": backlog.a_million_in_each_state,
    "look-ups": admin.look_ups_by_size,
    "operators": admin.pages_and_commands,
    "limits": waiting.held_back,
    "graphs": waiting.graphs,
    "sleepers": waiting.sleepers,
    "maps": waiting.maps,
    "delays": waiting.lateness,
    "bare": waiting.bare_pick_up,
    "fleet": fleet.twenty_workers,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    names = parser.parse_args().studies
    exit_on_signals()
    print(f"{server_version()}\n\n| Measure | Figure |\n| --- | --- |")
    for name in names:
        with rig() as bench:
            for measure, figure in STUDIES[name](bench):
                print(f"| {measure} | {figure} |", flush=True)


main()
