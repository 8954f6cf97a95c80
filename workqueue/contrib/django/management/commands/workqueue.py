"""`manage.py workqueue`: every command, with the project as its TARGET."""

import os
import sys
from argparse import REMAINDER
from contextlib import redirect_stdout
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from workqueue.cli import main

_TARGET = "workqueue.contrib.django.project:wq"


class Command(BaseCommand):
    help = "Runs a workqueue command, such as `worker`, with this project's settings and tasks."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        """manage.py has acted on these two flags. All others are the command's, --help too."""
        parser = CommandParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        if argv[2:3] == ["dev"]:  # the programs that it starts are not manage.py
            os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        _run(parser.parse_known_args(argv[2:])[1])

    def handle(self, *args: str, **options: Any) -> None:
        """For call_command()."""
        try:
            with redirect_stdout(options.get("stdout") or sys.stdout):
                _run(list(args))
        except SystemExit as ending:
            if ending.code:
                raise CommandError("workqueue failed", returncode=int(ending.code)) from None


def _run(arguments: list[str]) -> None:
    defaults = {name: {"target": _TARGET} for name in main.commands}
    main.main(arguments, prog_name="manage.py workqueue", default_map=defaults)
