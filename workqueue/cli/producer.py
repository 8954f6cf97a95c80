"""`workqueue producer`, whose flags `python producer.py` takes too."""

from functools import partial
from typing import Any

import click

from workqueue.cli.base import (
    Command,
    config_option,
    log_dict_option,
    target_argument,
    verbose_option,
)
lazy from workqueue.runner.launch import Launch
lazy from workqueue.runner.producer import produce
lazy from workqueue.runner.scripts import Script


@click.command(cls=Command)
@target_argument
@click.option("--host", help="The address to listen on.")
@click.option("--port", metavar="N", help="The port to listen on.")
@log_dict_option
@verbose_option
@config_option
@click.pass_obj
def producer(script: Script | None, /, host: str | None, port: str | None, **options: Any) -> None:
    """Serve the HTTP API and the dashboard. With TARGET it checks payloads against handlers."""
    launch = Launch(script=script, settings={"host": host, "port_producer": port}, **options)
    launch.run("producer", partial(produce, launch))
