"""Each peer's own virtual environment, made once and remade when its pins change."""

import shutil
import subprocess
import sys
from pathlib import Path

from bench.contenders import ACCELERATORS, Contender
from bench.postgres import has_postgres
from bench.processes import STATE_DIRECTORY


def missing_program(contender: Contender) -> str | None:
    """What the contender needs that the benchmark cannot install."""
    if contender.on_postgres and not has_postgres():
        return "Postgres's server"
    if contender.npm_packages and not shutil.which("npm"):
        return "Node.js"
    return None


def interpreter_for(contender: Contender) -> Path:
    if not contender.requirements:
        return Path(sys.executable)
    home = STATE_DIRECTORY / "venvs" / contender.adapter
    python = home / "bin" / "python"
    requirements = (*contender.requirements, *ACCELERATORS)
    wanted = "\n".join((sys.version, *requirements, *contender.npm_packages))
    receipt = home / "installed.txt"
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {contender.title}", file=sys.stderr)
        _uv("venv", "--clear", "--python", sys.executable, str(home))
        _uv("pip", "install", "--compile-bytecode", "--python", str(python), *requirements)
        if contender.npm_packages:
            npm = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run([*npm, "--prefix", str(home), *contender.npm_packages], check=True)
        receipt.write_text(wanted)
    return python


def _uv(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)
