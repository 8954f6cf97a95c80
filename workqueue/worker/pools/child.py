"""The inside of a child process."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, hosts
from workqueue.client.registry import Handler
from workqueue.errors import Retry
from workqueue.model.task import TaskOptions
from workqueue.store.protocol import Entry
from workqueue.worker.parent_death import die_with_parent
from workqueue.worker.pools.child_calls import Parent
from workqueue.worker.runtime import Runtime
from workqueue.worker.worker_signals import ignore_signals, retake_signals

# It loads the application, and calls the given function with it.
AppLoader = Callable[[Callable[[WorkQueue], None]], None]


def _put_off(entry: Entry) -> None:
    cause = f"a child process has loaded code that lacks {entry.type}; restart this worker"
    raise Retry(cause, delay=5, count=False)


_NEWER_CODE = Handler(_put_off, "process", TaskOptions())


def serve_parent(load_app: AppLoader, pipe: Connection, stopping: Any) -> None:
    die_with_parent()
    if hasattr(os, "setsid"):
        # A group of its own, so that what a handler starts can be killed along with it.
        os.setsid()
    ignore_signals()
    load_app(partial(_serve, pipe, stopping))


def _undo_changes(folder: str) -> None:
    """What one task does to the process must not reach the next."""
    retake_signals()
    with suppress(OSError):
        os.chdir(folder)


def _serve(pipe: Connection, stopping: Any, app: WorkQueue) -> None:
    runtime, parent = Runtime(app), Parent(app, pipe, stopping)
    hosts.append(parent)
    runtime.start()
    folder = os.getcwd()
    with suppress(EOFError, OSError):
        pipe.send(None)
        while True:
            _undo_changes(folder)
            entry, claim = parent.take_order()
            unknown = _NEWER_CODE if entry.type else runtime.fallback
            handler = app.registry.handlers.get(entry.type, unknown)
            attempt = parent.current = Attempt(entry, handler, claim)
            runtime.context.copy().run(runtime.run, attempt)
            parent.report_end(attempt)
    runtime.stop()
