"""What all commands share: how errors end them, and the options that choose settings."""

from pathlib import Path
from typing import Any

import click

from workqueue.errors import WorkQueueError
from workqueue.text import one_line

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read settings from this YAML file, not workqueue.yaml.",
)


class Command(click.Command):
    """Ends with one line, not a traceback, on any of WorkQueue's own errors."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WorkQueueError as error:
            click.echo(f"Error: {one_line(str(error))}", err=True)
            ctx.exit(self.exit_code_for(error))

    def exit_code_for(self, _error: WorkQueueError) -> int:
        return 1
