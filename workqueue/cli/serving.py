"""The commands that run a service."""

from pathlib import Path
from typing import Any

import click

from workqueue import __version__
from workqueue.cli.base import Command, config_option

_target_argument = click.argument("target", required=False)
_log_dict_option = click.option(
    "--custom-log-dict", metavar="IMPORT.PATH", help="A dict for logging's dictConfig."
)
_verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log in more detail.")


@click.command(cls=Command)
@_target_argument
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
@_log_dict_option
@_verbose_option
@config_option
@click.version_option(__version__, prog_name="workqueue")
def worker(
    check: bool,
    watch: tuple[Path, ...],
    processes: int | None,
    concurrency: str | None,
    queues: str | None,
    **options: Any,
) -> None:
    """Run tasks. TARGET is like myapp.tasks:wq; without it, this folder's worker.py."""
    from workqueue.runner.launch import Launch
    from workqueue.runner.supervisor import Supervisor
    from workqueue.runner.worker import check_worker, work

    launch = Launch(settings={"concurrency": concurrency, "queues": queues}, **options)
    if check:
        check_worker(launch)
    elif watch or processes:
        Supervisor(launch, processes or 1, watch).run()
    else:
        work(launch)


@click.command(cls=Command)
@_target_argument
@click.option("--host", help="The address to listen on.")
@click.option("--port", metavar="N", help="The port to listen on.")
@_log_dict_option
@_verbose_option
@config_option
@click.pass_obj
def producer(check_task: str | None, /, host: str | None, port: str | None, **options: Any) -> None:
    """Serve the HTTP API and the dashboard. With TARGET it checks payloads against handlers."""
    from workqueue.runner.launch import Launch
    from workqueue.runner.producer import produce

    produce(Launch(settings={"host": host, "port_producer": port}, **options), check_task)


@click.command(cls=Command)
@_target_argument
@config_option
def dev(target: str | None, config: Path | None) -> None:
    """Run the producer, a worker and, if need be, a local Redis, all in one terminal."""
    from workqueue.runner.dev import develop

    develop(target, config)


@click.command(cls=Command)
@config_option
def redis(config: Path | None) -> None:
    """Run a local Redis at REDIS_URL, with its data in .workqueue/."""
    from workqueue.runner.dev import serve_redis

    serve_redis(config)


@click.command(cls=Command)
def init() -> None:
    """Write producer.py, worker.py and .env.example here. It overwrites nothing."""
    from workqueue.runner.starter import write_starter_files

    write_starter_files()
