"""Writes requirements.txt from pyproject.toml."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
_HEADER = "# Made from pyproject.toml by `make requirements`.\n"


def requirements() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["testing"]]
    return _HEADER + "".join(f"{requirement}\n" for requirement in sorted(wanted))


if __name__ == "__main__":
    (ROOT / "requirements.txt").write_text(requirements())
