"""The `workqueue` command, and the entry points of producer.py and worker.py."""

from collections.abc import Callable
from typing import Any

import click
lazy from flask import Flask

from workqueue import __version__
from workqueue.cli import actions, dev, enqueue, fleet, producer, stats, tasks, worker
lazy from workqueue.runner.scripts import Script, hand_over

ScriptFunction = Callable[[str, dict[str, Any]], object]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="workqueue")
def main() -> None:
    """A background-task service on Redis that loses no task."""


for _module in (actions, dev, enqueue, fleet, producer, stats, tasks, worker):
    for _command in vars(_module).values():
        if issubclass(type(_command), click.Command):
            main.add_command(_command)


def run_worker(
    process_task: ScriptFunction,
    *,
    app: Flask | None = None,
    threads: int | None = None,
    log_file: str | None = None,
) -> None:
    """Run a worker that serves `app`. Settings and flags override `threads` and `log_file`."""
    _run(worker.worker, process_task, app, concurrency=threads, log_file=log_file)


def run_producer(check_task: ScriptFunction, *, app: Flask | None = None) -> None:
    """Serve `app`, with this check on each task and the flags of `workqueue producer`."""
    _run(producer.producer, check_task, app)


def _run(
    command: click.Command, function: ScriptFunction, app: Flask | None, **defaults: Any
) -> None:
    script = Script(function, app, defaults)
    hand_over(script)
    command.main(obj=script)
