"""The `workqueue` command, and the entry points of producer.py and worker.py.

Commands import what they need when they run, so that --help answers at once.
"""

from collections.abc import Callable
from typing import Any

import click

from workqueue import __version__
from workqueue.cli import actions, enqueue, fleet, serving, stats, tasks


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="workqueue")
def main() -> None:
    """A background-task service on Redis that loses no task."""


for _module in (actions, enqueue, fleet, serving, stats, tasks):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)


def run_worker(process_task: Callable[[str, dict[str, Any]], object]) -> None:
    """Run a worker for this function, with the flags of `workqueue worker`."""
    target = f"{process_task.__module__}:{process_task.__name__}"
    serving.worker.main(default_map={"target": target})


def run_producer(check_task: Callable[[str, dict[str, Any]], object]) -> None:
    """Run the producer with this check on each task, and the flags of `workqueue producer`."""
    serving.producer.main(obj=f"{check_task.__module__}:{check_task.__name__}")
