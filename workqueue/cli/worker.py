"""`workqueue worker`, whose flags `python worker.py` takes too."""

from pathlib import Path
from typing import Any

import click
lazy from flask import Flask

from workqueue import __version__
from workqueue.cli.base import main, service_options
from workqueue.model.text import one_line
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.client.registry import ProcessTask
lazy from workqueue.runner.greenlets import refuse_monkey_patching
lazy from workqueue.runner.launch import Launch
lazy from workqueue.runner.ports import refuse_open_door
lazy from workqueue.runner.scripts import Script, hand_over
lazy from workqueue.runner.starter import flask_app
lazy from workqueue.runner.supervisor import Supervisor
lazy from workqueue.runner.worker import work
lazy from workqueue.worker.fetch_requests import queue_weights


@main.command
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
@click.option("--max-tasks", metavar="N", help="Replace a process once it has run this many.")
@click.option("--max-memory", metavar="SIZE", help="Replace a process that has grown past this.")
@service_options
@click.version_option(__version__, prog_name="workqueue")
def worker(
    script: Script | None, /, check: bool, watch: list[Path], processes: int | None, **flags: Any
) -> None:
    """Run tasks. TARGET is like myapp.tasks:wq; without it, this folder's worker.py."""
    names = ("concurrency", "queues", "max_tasks", "max_memory")
    settings = {name: flags.pop(name) for name in names}
    launch = Launch(script=script, settings=settings, **flags)
    if check:
        launch.run("worker", _check)
    elif watch or processes:
        Supervisor(launch, processes or 1, watch).run()
    else:
        work(launch)


def run_worker(
    process_task: ProcessTask,
    *,
    app: Flask | None = None,
    threads: int | None = None,
    log_file: str | None = None,
) -> None:
    """Run a worker that serves `app`. Settings and flags override `threads` and `log_file`."""
    defaults = {"concurrency": threads, "log_file": log_file}
    worker.main(obj=hand_over(Script(process_task, app, defaults)))


def _check(app: WorkQueue, script: Script | None) -> None:
    if app.settings.port_worker:
        refuse_open_door(flask_app("worker", app, script))
    refuse_monkey_patching()
    app.store.check_server()
    workers = app.admin.workers()
    types = [*app.registry.handlers, *["any other (process_task)"] * bool(app.registry.fallback)]
    click.echo(f"Redis: {app.store.address}, namespace {app.settings.namespace}")
    if not app.store.server_info.run_id:
        click.echo("Not checked, since Redis refuses INFO: its version, eviction and replicas")
    click.echo(f"Types: {one_line(', '.join(types)) or 'none'}")
    for task_type, handler in app.registry.handlers.items():
        for remark in handler.arguments.notes if handler.arguments else ():
            click.echo(one_line(f"Task {task_type}: {remark}"))
    for queue, weight in queue_weights(app).items():
        live = [worker.id for worker in workers if queue in worker.queues]
        served_by = f"live workers {', '.join(live)}" if live else "no live worker"
        click.echo(f"Queue {queue} (weight {weight}): {one_line(served_by)}")
