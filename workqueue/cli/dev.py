"""`workqueue dev`, `redis` and `init`."""

from pathlib import Path

import click

from workqueue.cli.base import config_option, main
from workqueue.errors import SetupError
lazy from workqueue.runner.dev import develop, serve_redis
lazy from workqueue.runner.starter import starter_file


@main.command
@click.argument("target", required=False)
@config_option
def dev(target: str | None, config: Path | None) -> None:
    """Run the producer, a worker and, if need be, a local Redis, all in one terminal."""
    develop(target, config)


@main.command
@click.argument("target", required=False)
@config_option
def redis(target: str | None, config: Path | None) -> None:
    """Run a local Redis at REDIS_URL, with its data in .workqueue/."""
    serve_redis(target, config)


@main.command
def init() -> None:
    """Write producer.py, worker.py and .env.example here. It overwrites nothing."""
    for name in ("producer.py", "worker.py", ".env.example"):
        try:
            with open(name, "xb") as file:
                file.write(starter_file(name).read_bytes())
        except FileExistsError:
            click.echo(f"Kept your {name}")
        except OSError as error:
            raise SetupError(f"cannot write {name}: {error.strerror}") from None
        else:
            click.echo(f"Wrote {name}")
