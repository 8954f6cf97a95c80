"""What all commands share."""

import subprocess
import sys

import click

from tests.support.project import ROOT
from workqueue import __version__
from workqueue.cli import main
from workqueue.cli.base import OperatorCommand


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from workqueue.cli import main\n"
        "main(['--help'], standalone_mode=False)\n"
        # The flags of enqueue are made from the options, which are declared with pydantic.
        "for name in set(main.commands) - {'enqueue'}:\n"
        "    main([name, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)

    assert done.stdout.count("Usage:") == len(main.commands)
    assert not {"redis", "pydantic", "flask", "asyncio"} & set(done.stderr.split())


def test_version(cli):
    for command in (["--version"], ["worker", "--version"]):
        assert cli(*command).stdout == f"workqueue, version {__version__}\n"


def test_without_redis_every_operator_command_exits_5_and_hides_the_password(
    cli, new_redis, monkeypatch
):
    absent = new_redis(password="hunter2")
    monkeypatch.setenv("REDIS_URL", absent.url)

    for command in (each for each in main.commands.values() if isinstance(each, OperatorCommand)):
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        needed = sum(each.required for each in arguments) or len(arguments[:1])
        error = cli.error(command.name, *["x"] * needed, code=5)
        assert str(absent.port) in error
        assert "hunter2" not in error


def test_settings_come_from_the_config_file_or_the_application(cli, project):
    project.write("other.yaml", "namespace: other")
    project.write("elsewhere.py", "import workqueue; wq = workqueue.WorkQueue(namespace='other')")
    cli("enqueue", "a", "--id", "x", "--config", "other.yaml")

    assert cli.json("show", "x", "--app", "elsewhere:wq")["type"] == "a"
    cli("show", "x", code=3)
    assert "missing.yaml" in cli.error("stats", "--config", "missing.yaml", code=1)


def test_the_reference_names_every_command_and_flag():
    reference = (ROOT / "docs/reference/cli.md").read_text()

    for name, command in main.commands.items():
        assert f"workqueue {name}" in reference
        options = set(command.get_params(click.Context(command))) - {
            command.get_help_option(click.Context(command))
        }
        for flag in (flag for option in options for flag in option.opts if flag[0] == "-"):
            assert flag in reference
