"""The two scripts and .env.example, which the wheel carries as data."""

from pathlib import Path

import click

from workqueue.errors import SetupError

_NAMES = ("producer.py", "worker.py", ".env.example")
_PACKAGE = Path(__file__).parent.parent


def starter_file(name: str) -> Path:
    packaged = _PACKAGE / "starter" / name
    return packaged if packaged.exists() else _PACKAGE.parent / name  # in a checkout


def write_starter_files() -> None:
    for name in _NAMES:
        try:
            with open(name, "xb") as file:
                file.write(starter_file(name).read_bytes())
        except FileExistsError:
            click.echo(f"Kept your {name}")
        except OSError as error:
            raise SetupError(f"cannot write {name}: {error.strerror}") from None
        else:
            click.echo(f"Wrote {name}")
