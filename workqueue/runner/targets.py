"""Finding the application that a TARGET names."""

import importlib
import inspect
import os
import pkgutil
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.errors import SetupError, WorkQueueError

_ARQ_LOADER = "workqueue.contrib.arq.worker_settings:from_arq_settings"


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


def _module_at(spelled: str) -> str:
    """A module's name, given that or its path. A file elsewhere is imported from its own folder."""
    if not (spelled.endswith(".py") or "/" in spelled or os.sep in spelled):
        return spelled
    path = Path(os.path.abspath(spelled.removesuffix(".py")))
    if path.is_relative_to(os.getcwd()):
        return ".".join(path.relative_to(os.getcwd()).parts)
    sys.path.insert(0, str(path.parent))
    return path.name


def is_users_code(path: str, folder: str) -> bool:
    return path.startswith(folder) and "site-packages" not in path


@contextmanager
def loading(module_name: str) -> Iterator[None]:
    """Says in one line what went wrong in the user's code, and where."""
    try:
        yield
    except WorkQueueError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if is_users_code(frame.filename, os.getcwd())]
        if own and not isinstance(error, SyntaxError):
            cause += f" ({os.path.relpath(own[-1].filename)}, line {own[-1].lineno})"
        raise SetupError(f"cannot import {module_name}: {cause}") from None


def _import(module_name: str) -> ModuleType | None:
    """None if there is no such module."""
    with loading(module_name):
        try:
            return importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if not f"{module_name}.".startswith(f"{error.name}."):
                raise
    return None


def only_workqueue(module: ModuleType) -> WorkQueue | None:
    apps = {value for value in vars(module).values() if isinstance(value, WorkQueue)}
    if len(apps) > 1:
        name = module.__name__
        raise SetupError(f"{name} has several WorkQueues; name one, as in {name}:wq")
    return next(iter(apps), None)


def _check_process_task(function: Callable[..., Any], target: str) -> None:
    """Or a factory, named by mistake, would start and then fail every task."""
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind("type", {})
    except TypeError:
        raise SetupError(
            f"{target} must be a WorkQueue, or a function that takes (task_type, payload)"
        ) from None


def load_target(target: str) -> tuple[WorkQueue, bool]:
    """The application, and whether it asks for burst mode."""
    found = import_object(target)
    if isinstance(found, WorkQueue):
        return found, False
    if isinstance(found, type | dict):
        loaded: tuple[WorkQueue, bool] = pkgutil.resolve_name(_ARQ_LOADER)(found)
        return loaded
    if isinstance(found, ModuleType):
        module, process_task = found, getattr(found, "process_task", None)
    elif inspect.isfunction(found):
        _check_process_task(found, target)
        module, process_task = sys.modules[found.__module__], found
    else:
        raise SetupError(f"{target} must be a WorkQueue, not {type(found).__name__}")

    app = only_workqueue(module)
    if app is None and process_task is None:
        raise SetupError(f"{target} has neither a WorkQueue nor a process_task function")
    app = app or WorkQueue()
    if process_task and (app.registry.fallback is None or found is process_task):
        app.fallback(process_task)
    return app, False
