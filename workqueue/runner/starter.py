"""Our own producer.py, worker.py and .env.example, which the wheel carries as data."""

from pathlib import Path
from typing import Any

from flask import Flask

from workqueue.client.app import WorkQueue
from workqueue.runner.scripts import Role, Script
from workqueue.web.current import mounts_of

_PACKAGE = Path(__file__).parent.parent


def starter_file(name: str) -> Path:
    packaged = _PACKAGE / "starter" / name
    return packaged if packaged.exists() else _PACKAGE.parent / name  # in a checkout


def flask_app(role: Role, wq: WorkQueue, script: Script | None) -> Flask:
    """The script's. Or else ours, in a copy that serves `wq` and so has none of our rules."""
    if script and script.app:
        return script.app
    path = starter_file(f"{role}.py")
    starter: dict[str, Any] = {"__name__": f"workqueue_{role}"}
    exec(compile(path.read_bytes(), path, "exec"), starter)
    app: Flask = starter["app"]
    starter["wq"] = mounts_of(app)[0].wq = wq
    return app
