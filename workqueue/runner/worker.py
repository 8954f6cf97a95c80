"""`workqueue worker` and `python worker.py`."""

import gc
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import cache_from_source
from typing import NoReturn

from flask import Flask
from werkzeug.serving import WSGIRequestHandler, make_server

from workqueue.client.app import WorkQueue
from workqueue.runner.greenlets import refuse_monkey_patching
from workqueue.runner.launch import Launch, refuse_unusable_redis
from workqueue.runner.output import flush_output
from workqueue.runner.ports import listen, refuse_open_door, url_of
from workqueue.runner.scripts import Script
from workqueue.runner.signals import handle_signals, hold_reloads, restore_stop_signals
from workqueue.runner.starter import flask_app
from workqueue.runner.targets import is_users_code
from workqueue.worker.loop import Loop
from workqueue.worker.worker import Worker
from workqueue.worker.worker_signals import retake_signals, take_signal

logger = logging.getLogger("workqueue")

_EXIT_SECONDS = 5
_SLOTS = {"thread": "threads", "async": "coroutines", "process": "child processes"}


class _Handler(WSGIRequestHandler):
    timeout = 10  # or each client that stalls would keep a thread and a file handle for ever


def work(launch: Launch) -> None:
    hold_reloads()
    environment = dict(os.environ)

    def serve(app: WorkQueue, script: Script | None) -> Worker:
        worker = make_worker(launch, app)
        open_metrics_port(launch, app, flask_app("worker", app, script))
        run_until_stopped(app, worker)
        return worker

    worker = launch.run("worker", serve)
    if worker.wants_restart:
        restore_stop_signals()  # or one that came from now on would be lost in the exec
    if worker.wants_restart:  # still, now that no stop can come unnoticed
        hold_reloads()
        os.chdir(launch.folder)
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    leave_stuck_handlers(worker, 0)


def make_worker(launch: Launch, app: WorkQueue) -> Worker:
    refuse_monkey_patching()
    refuse_unusable_redis(app)
    logger.debug("Redis at %s; settings: %s", app.store.address, app.settings)
    logger.debug("Registered types: %s", list(app.registry.handlers))
    worker = Worker(app, load_app=partial(_with_app, launch.for_child()), burst=bool(launch.burst))
    app.find_stall = worker.find_stall
    return worker


def _with_app(launch: Launch, then: Callable[[WorkQueue], None]) -> None:
    launch.run("worker", lambda app, _: then(app))


def open_metrics_port(launch: Launch, app: WorkQueue, flask: Flask) -> None:
    """Serves on a daemon thread for as long as the process lives."""
    settings, port = app.settings, app.settings.port_worker
    if port and not launch.burst:
        refuse_open_door(flask)
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        with listen(settings, port, "PORT_WORKER") as listener:
            server = make_server(
                settings.host,
                port,
                flask,
                threaded=True,
                request_handler=_Handler,
                fd=listener.fileno(),
            )
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        logger.info("Worker metrics on %s/metrics", url_of(settings, port))


def run_until_stopped(app: WorkQueue, worker: Worker, *, counts_signals: bool = True) -> None:
    """If it `counts_signals`, a second one ends the grace."""
    handle_signals(
        lambda again: worker.stop(at_once=again and counts_signals),
        lambda: worker.stop(restart=True),
        take_signal,
    )

    def on_ready(loop: Loop) -> None:
        refuse_monkey_patching()  # again, for what a start hook has imported
        retake_signals()
        app.registry.is_served = True
        sizes = loop.profile.concurrency
        pools = ", ".join(f"{size} {_SLOTS[name]}" for name, size in sizes.items())
        queues = ", ".join(loop.profile.queues)
        logger.info("Worker %s started (%s) on the queues %s", worker.id, pools, queues)
        gc.freeze()  # or every full collection would walk all that the imports made

    folder = os.getcwd()
    worker.run(on_ready)
    logger.info("Worker %s %s", worker.id, "is restarting" if worker.wants_restart else "stopped")
    if worker.wants_restart:
        _forget_bytecode(folder)
    flush_output()


def leave_stuck_handlers(worker: Worker, exit_code: int) -> NoReturn:
    """Python would wait for ever for the threads that handlers have started and left running."""

    def leave() -> NoReturn:
        logging.shutdown()
        os._exit(exit_code)

    if worker.count_stuck():
        leave()
    timer = threading.Timer(_EXIT_SECONDS, leave)
    timer.daemon = True
    timer.start()
    sys.exit(exit_code)


def _forget_bytecode(folder: str) -> None:
    for module in list(sys.modules.values()):
        path = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if isinstance(path, str) and is_users_code(path, folder):
            forget_bytecode(path)


def forget_bytecode(source: str) -> None:
    """Python trusts it if the source has the same size and was saved in the same second."""
    with suppress(OSError):
        os.unlink(cache_from_source(source))
