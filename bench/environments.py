"""Each peer's own virtual environment, made once and remade when its pins change."""

import subprocess
import sys
from pathlib import Path

from bench.contenders import ACCELERATORS, Contender
from bench.processes import STATE_DIRECTORY


def interpreter_for(contender: Contender) -> Path:
    if not contender.requirements:
        return Path(sys.executable)
    home = STATE_DIRECTORY / "venvs" / contender.adapter
    python = home / "bin" / "python"
    requirements = (*contender.requirements, *ACCELERATORS)
    wanted = "\n".join((sys.version, *requirements))
    receipt = home / "installed.txt"
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {contender.title}", file=sys.stderr)
        _uv("venv", "--clear", "--python", sys.executable, str(home))
        _uv("pip", "install", "--compile-bytecode", "--python", str(python), *requirements)
        receipt.write_text(wanted)
    return python


def _uv(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)
