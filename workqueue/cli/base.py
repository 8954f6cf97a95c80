"""What all commands share: how errors end them, and the options that choose settings."""

import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from enum import IntEnum
from functools import wraps
from pathlib import Path
from typing import Any

import click

from workqueue.errors import Conflict, InvalidInput, NotFound, RedisUnavailable, WorkQueueError
from workqueue.model.text import one_line
lazy from workqueue.runner.launch import Launch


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

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Read settings from this YAML file, not workqueue.yaml.",
)
target_argument = click.argument("target", required=False)
log_dict_option = click.option(
    "--custom-log-dict", metavar="IMPORT.PATH", help="A dict for logging's dictConfig."
)
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log in more detail.")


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
            ctx.exit(self._exit_code(error))

    def _exit_code(self, _error: WorkQueueError) -> Exit:
        return Exit.ERROR


class OperatorCommand(Command):
    """Its exit code tells a script what kind of error it was."""

    def _exit_code(self, error: WorkQueueError) -> Exit:
        return exit_code_for(error)


Function = Callable[..., None]


def all_of(*decorators: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def operator_command(
    function: Function, cls: type[Command] = OperatorCommand, *, checks_tasks: bool = False
) -> click.Command:
    """The function is called with the application, and then its own options."""

    @wraps(function)
    def run(target: str | None, config: Path | None, **options: Any) -> None:
        launch = Launch(target, config)
        # What producer.py prints as it loads must stay out of what a script reads.
        with redirect_stdout(sys.stderr) if checks_tasks else nullcontext():
            app = launch.run("producer", lambda app, _: app) if checks_tasks else launch.load()
        function(app, **options)

    command = click.command(cls=cls)(run)
    click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")(command)
    click.option("--app", "target", metavar="TARGET", help="Use this application's settings.")(
        command
    )
    return config_option(command)
