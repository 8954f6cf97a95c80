"""`workqueue worker`, whose flags `python worker.py` takes too."""

from pathlib import Path
from typing import Any

import click

from workqueue import __version__
from workqueue.cli.base import (
    Command,
    config_option,
    log_dict_option,
    target_argument,
    verbose_option,
)
from workqueue.model.text import one_line
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.runner.launch import Launch
lazy from workqueue.runner.ports import refuse_open_door
lazy from workqueue.runner.scripts import Script
lazy from workqueue.runner.starter import flask_app
lazy from workqueue.runner.supervisor import Supervisor
lazy from workqueue.runner.worker import work
lazy from workqueue.worker.fetch_requests import queue_weights
lazy from workqueue.worker.heartbeat import check_eviction


@click.command(cls=Command)
@target_argument
@click.option("--burst/--no-burst", default=None, help="Exit once there is nothing left to do.")
@click.option("--check", is_flag=True, help="Check the code, the settings and Redis, then exit.")
@click.option(
    "--watch",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="Restart with the new code when a file under this path changes.",
)
@click.option("--processes", type=click.IntRange(1, 1000), help="Keep this many workers alive.")
@click.option("--concurrency", metavar="N", help="Threads for sync handlers.")
@click.option("--queues", metavar="NAME[:WEIGHT],...", help="The queues to serve.")
@log_dict_option
@verbose_option
@config_option
@click.version_option(__version__, prog_name="workqueue")
@click.pass_obj
def worker(
    script: Script | None,
    /,
    check: bool,
    watch: tuple[Path, ...],
    processes: int | None,
    concurrency: str | None,
    queues: str | None,
    **options: Any,
) -> None:
    """Run tasks. TARGET is like myapp.tasks:wq; without it, this folder's worker.py."""
    launch = Launch(
        script=script, settings={"concurrency": concurrency, "queues": queues}, **options
    )
    if check:
        launch.run("worker", _check)
    elif watch or processes:
        Supervisor(launch, processes or 1, watch).run()
    else:
        work(launch)


def _check(app: WorkQueue, script: Script | None) -> None:
    if app.settings.port_worker:
        refuse_open_door(flask_app("worker", app, script))
    check_eviction(app)
    workers = app.admin.workers()
    types = [*app.registry.handlers, *["any other (process_task)"] * bool(app.registry.fallback)]
    click.echo(f"Redis: {app.store.address}, namespace {app.settings.namespace}")
    click.echo(f"Types: {one_line(', '.join(types)) or 'none'}")
    for queue, weight in queue_weights(app).items():
        live = [worker.id for worker in workers if queue in worker.queues]
        served_by = f"live workers {', '.join(live)}" if live else "no live worker"
        click.echo(f"Queue {queue} (weight {weight}): {one_line(served_by)}")
