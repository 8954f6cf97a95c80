"""producer.py and worker.py: what a script gives to run_producer or run_worker.

That call stands under `if __name__ == "__main__"`, which Python runs only in the process that was
started with the script. So a command or a child process imports the script, runs that block itself,
and goes on from inside the call, where a wrapper that was made on the spot is still there.
"""

import ast
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any, Literal

lazy from flask import Flask

from workqueue.client.app import WorkQueue
from workqueue.errors import SetupError
from workqueue.runner.targets import import_object, loading, only_workqueue
lazy from workqueue.web.current import mounts_of

Role = Literal["producer", "worker"]
# A dataclass reads its annotations, and every command would then import Flask.
type FlaskApp = Flask

FUNCTION_OF = {"producer": "check_task", "worker": "process_task"}


@dataclass
class Script:
    """`defaults` are settings. `module` is the name by which a child process imports the script."""

    function: Callable[[str, dict[str, Any]], object] | None
    app: FlaskApp | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    module: str = "__main__"

    def workqueue(self, role: Role) -> WorkQueue | None:
        if self.app:
            if not mounts_of(self.app):
                call = "mount" if role == "producer" else "mount_metrics"
                raise SetupError(f"call {call}(app, wq) before run_{role}(..., app=app)")
            return mounts_of(self.app)[0].wq
        homes = (getattr(self.function, "__module__", ""), self.module) if role == "worker" else ()
        modules = filter(None, map(sys.modules.get, homes))
        return next(filter(None, map(only_workqueue, modules)), None)


class _Reached(BaseException):
    """Unwinds the script, with what went on from its call."""


_go_on: ContextVar[Callable[[Script], object] | None] = ContextVar("go_on", default=None)


def hand_over(script: Script) -> Script:
    """For run_producer and run_worker. It returns only if Python itself is running the script."""
    if go_on := _go_on.get():
        _go_on.set(None)
        raise _Reached(go_on(script))
    # multiprocessing imports the main module again in each child, unless it is a package's.
    name = getattr(sys.modules["__main__"].__spec__, "name", "")
    script.module = name if name.endswith(".__main__") else "__main__"
    return script


def is_script(role: Role) -> bool:
    """Whether this folder has one. Another program of that name must not be run."""
    path = Path(f"{role}.py")
    source = path.read_bytes() if path.is_file() else b""
    return any(name.encode() in source for name in (f"run_{role}", FUNCTION_OF[role]))


def with_script[T](role: Role, module_name: str, then: Callable[[Script], T]) -> T:
    def go_on(script: Script) -> Future[T]:
        """In a future, since an error in `then` is not one in the script."""
        outcome, script.module = Future[T](), module_name
        try:
            outcome.set_result(then(script))
        except Exception as error:
            outcome.set_exception(error)
        return outcome

    token = _go_on.set(go_on)
    try:
        module = import_object(module_name)
        with loading(module_name):
            exec(_main_block(role, module_name, Path(module.__file__)), vars(module))
    except _Reached as reached:
        outcome: Future[T] = reached.args[0]
        return outcome.result()
    finally:
        _go_on.reset(token)
    return then(Script(getattr(module, FUNCTION_OF[role], None), module=module_name))


def _main_block(role: Role, module_name: str, path: Path) -> CodeType:
    """It is empty for a module that only defines handlers, whatever else its block may do."""
    tree = ast.parse(source := path.read_bytes())
    guards = [s for s in tree.body if isinstance(s, ast.If) and "'__main__'" in ast.unparse(s.test)]
    makes_call = module_name.endswith("__main__") or f"run_{role}".encode() in source
    tree.body = [statement for guard in guards if makes_call for statement in guard.body]
    return compile(tree, path, "exec")
