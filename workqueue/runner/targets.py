"""Finding the application that a TARGET names."""

import importlib
import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.errors import SetupError, WorkQueueError

_ARQ_LOADER = "workqueue.contrib.arq:from_arq_settings"


def import_object(target: str) -> Any:
    """`package.module:name`, `package.module.name`, a module, or a module's file."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    drive, rest = os.path.splitdrive(target)
    module_name, _, name = rest.partition(":")
    module_name = _module_at(drive + module_name)
    module = _import(module_name)
    if module is None and not name and "." in module_name:
        module_name, _, name = module_name.rpartition(".")
        module = _import(module_name)
    if module is None:
        raise SetupError(f"cannot import {target}: no module {module_name} from {os.getcwd()}")
    if name and not hasattr(module, name):
        raise SetupError(f"cannot import {target}: {module_name} has no {name}")
    return getattr(module, name) if name else module


def _module_at(place: str) -> str:
    """A module's name, given that or its path. A file elsewhere is imported from its own folder."""
    if not (place.endswith(".py") or "/" in place or os.sep in place):
        return place
    path = Path(os.path.abspath(place.removesuffix(".py")))
    if path.is_relative_to(os.getcwd()):
        return ".".join(path.relative_to(os.getcwd()).parts)
    sys.path.insert(0, str(path.parent))
    return path.name


def _import(module_name: str) -> ModuleType | None:
    """None if there is no such module."""
    try:
        return importlib.import_module(module_name)
    except WorkQueueError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            return None
        cause = f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(os.getcwd())]
        if own and not isinstance(error, SyntaxError):
            cause += f" ({Path(own[-1].filename).name}, line {own[-1].lineno})"
        raise SetupError(f"cannot import {module_name}: {cause}") from None


def from_script(script: str, function: str) -> Any:
    """The function from this folder's worker.py or producer.py, if it defines one."""
    path = Path(f"{script}.py")
    if path.is_file() and f"def {function}(".encode() in path.read_bytes():
        return getattr(import_object(script), function, None)
    return None


def _check_process_task(function: Callable[..., Any], target: str) -> None:
    """Or a factory, named by mistake, would start and then fail every task."""
    try:
        inspect.signature(function).bind("type", {})
    except TypeError:
        raise SetupError(
            f"{target} must be a WorkQueue, or a function that takes (task_type, payload)"
        ) from None


def load_target(target: str) -> tuple[WorkQueue, bool]:
    """The application, and whether it asks for burst mode."""
    found = import_object(target)
    if isinstance(found, WorkQueue):
        return found, False
    if isinstance(found, type):
        loaded: tuple[WorkQueue, bool] = pkgutil.resolve_name(_ARQ_LOADER)(found)
        return loaded
    if isinstance(found, ModuleType):
        module, process_task = found, getattr(found, "process_task", None)
    elif inspect.isfunction(found):
        _check_process_task(found, target)
        module, process_task = sys.modules[found.__module__], found
    else:
        raise SetupError(f"{target} must be a WorkQueue, not {type(found).__name__}")

    apps = {value for value in vars(module).values() if isinstance(value, WorkQueue)}
    if len(apps) > 1:
        raise SetupError(f"{target} has several WorkQueues; name one, as in {module.__name__}:wq")
    if not apps and process_task is None:
        raise SetupError(f"{target} has neither a WorkQueue nor a process_task function")
    app = apps.pop() if apps else WorkQueue()
    if process_task and app.registry.fallback is None:
        app.fallback(process_task)
    return app, False
