"""What all commands share: how errors end them, and the options that choose settings."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from enum import IntEnum
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from workqueue import __version__
from workqueue.errors import Conflict, InvalidInput, NotFound, RedisUnavailable, WorkQueueError
from workqueue.model.text import one_line
lazy from workqueue.runner.launch import Launch
lazy from workqueue.runner.scripts import Role


class Exit(IntEnum):
    ERROR = 1
    BAD_INPUT = 2  # as click's usage errors
    NOT_FOUND = 3
    CONFLICT = 4
    NO_REDIS = 5
    TASK_FAILED = 6
    STILL_WAITING = 7


_EXIT_FOR = {
    InvalidInput: Exit.BAD_INPUT,
    NotFound: Exit.NOT_FOUND,
    Conflict: Exit.CONFLICT,
    RedisUnavailable: Exit.NO_REDIS,
}

Function = Callable[..., None]


def all_of(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    return lambda function: reduce(lambda inner, each: each(inner), reversed(decorators), function)


config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read settings from this YAML file, not workqueue.yaml.",
)
service_options = all_of(
    click.argument("target", required=False),
    click.option(
        "--custom-log-dict", metavar="IMPORT.PATH", help="A dict for logging's dictConfig."
    ),
    click.option("-v", "--verbose", is_flag=True, help="Log in more detail."),
    config_option,
    click.pass_obj,  # the Script, if one was started
)
_operator_options = all_of(
    click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts."),
    click.option("--app", "target", metavar="TARGET", help="Use this application's settings."),
    config_option,
)


def note(text: str) -> None:
    """A remark for people, which stays out of what a script reads."""
    click.echo(one_line(text), err=True)


def exit_code_for(error: WorkQueueError) -> Exit:
    return next((code for kind, code in _EXIT_FOR.items() if isinstance(error, kind)), Exit.ERROR)


class Command(click.Command):
    """Ends with one line, not a traceback, on any of WorkQueue's own errors."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WorkQueueError as error:
            note(f"Error: {error}")
            ctx.exit(exit_code_for(error) if isinstance(self, OperatorCommand) else Exit.ERROR)


class OperatorCommand(Command):
    """Its exit code tells a script what kind of error it was."""


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="workqueue")
def main() -> None:
    """A background-task service on Redis that loses no task."""


main.command_class = Command


def operator_command(
    function: Function, cls: type[Command] = OperatorCommand, role: Role | None = None
) -> None:
    """It is called with the application, as the script for `role` has it, and its options."""

    @wraps(function)
    def run(target: str | None, config: Path | None, **options: Any) -> None:
        launch = Launch(target, config)
        with redirect_stdout(sys.stderr):  # what the user's code prints must not spoil our output
            app = launch.run(role, lambda app, _: app) if role else launch.load()
        function(app, **options)

    _operator_options(main.command(cls=cls)(run))
