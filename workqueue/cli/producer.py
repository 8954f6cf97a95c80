"""`workqueue producer`, whose flags `python producer.py` takes too."""

from functools import partial
from typing import Any

import click
lazy from flask import Flask

from workqueue.cli.base import main, service_options
lazy from workqueue.client.registry import CheckTask
lazy from workqueue.runner.launch import Launch
lazy from workqueue.runner.producer import produce
lazy from workqueue.runner.scripts import Script, hand_over


@main.command
@click.option("--host", help="The address to listen on.")
@click.option("--port", metavar="N", help="The port to listen on.")
@service_options
def producer(script: Script | None, /, host: str | None, port: str | None, **options: Any) -> None:
    """Serve the HTTP API and the dashboard. With TARGET it checks payloads against handlers."""
    launch = Launch(script=script, settings={"host": host, "port_producer": port}, **options)
    launch.run("producer", partial(produce, launch))


def run_producer(check_task: CheckTask, *, app: Flask | None = None) -> None:
    """Serve `app`, with this check on each task and the flags of `workqueue producer`."""
    producer.main(obj=hand_over(Script(check_task, app)))
