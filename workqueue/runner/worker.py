"""`workqueue worker` and `python worker.py`."""

import gc
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from typing import NoReturn

import click

from workqueue.client.app import WorkQueue
from workqueue.model.counters import Reading
from workqueue.model.text import one_line
from workqueue.runner.launch import Launch, refuse_unusable_redis
from workqueue.runner.ports import url_of
from workqueue.runner.signals import handle_signals, hold_reloads
from workqueue.runner.worker_app import serve_metrics
from workqueue.web.access import refuse_open_door
from workqueue.worker.fetch_requests import queue_weights
from workqueue.worker.heartbeat import check_eviction
from workqueue.worker.loop import Worker

logger = logging.getLogger("workqueue")

_SLOTS = {"thread": "threads", "async": "coroutines", "process": "child processes"}


def work(launch: Launch) -> None:
    hold_reloads()
    environment = dict(os.environ)
    app, worker = prepare_worker(launch)
    open_metrics_port(app, launch, worker.counters.read)
    run_until_stopped(worker)
    if worker.wants_restart:
        hold_reloads()
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    leave_stuck_handlers(worker, 0)


def prepare_worker(launch: Launch) -> tuple[WorkQueue, Worker]:
    app = launch.load_for_worker()
    refuse_unusable_redis(app)
    logger.debug("Redis at %s; settings: %s", app.store.address, app.settings)
    logger.debug("Registered types: %s", list(app.registry.handlers))
    return app, Worker(app, load_app=launch.load_for_worker, burst=bool(launch.burst))


def open_metrics_port(app: WorkQueue, launch: Launch, read_counters: Callable[[], Reading]) -> None:
    port = app.settings.port_worker
    if port and not launch.burst:
        serve_metrics(app, port, read_counters)
        logger.info("Worker metrics on %s/metrics", url_of(app.settings, port))


def run_until_stopped(worker: Worker) -> None:
    handle_signals(lambda again: worker.stop(at_once=again), lambda: worker.stop(restart=True))
    pools = ", ".join(f"{size} {_SLOTS[name]}" for name, size in worker.profile.concurrency.items())
    queues = ", ".join(worker.profile.queues)
    logger.info("Worker %s started (%s) on the queues %s", worker.id, pools, queues)
    gc.freeze()  # or every full collection would walk all that the imports made
    worker.run()
    logger.info("Worker %s %s", worker.id, "is restarting" if worker.wants_restart else "stopped")
    if worker.wants_restart:
        _forget_bytecode()
    sys.stdout.flush()


def leave_stuck_handlers(worker: Worker, exit_code: int) -> NoReturn:
    """Python would wait for threads that a stuck handler has started."""
    if worker.dispatcher.count_stuck():
        logging.shutdown()
        os._exit(exit_code)
    sys.exit(exit_code)


def _forget_bytecode() -> None:
    for module in list(sys.modules.values()):
        path = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if isinstance(path, str) and path.startswith(os.getcwd()) and "site-packages" not in path:
            forget_bytecode(path)


def forget_bytecode(source: str) -> None:
    """Python trusts it if the source has the same size and was saved in the same second."""
    with suppress(OSError):
        os.unlink(cache_from_source(source))


def check_worker(launch: Launch) -> None:
    app = launch.load_for_worker()
    if app.settings.port_worker:
        refuse_open_door(app.settings)
    check_eviction(app)
    workers = app.admin.workers()
    types = [
        *app.registry.handlers,
        *(["any other (process_task)"] if app.registry.fallback else []),
    ]
    click.echo(f"Redis: {app.store.address}, namespace {app.settings.namespace}")
    click.echo(f"Types: {one_line(', '.join(types)) or 'none'}")
    for queue, weight in queue_weights(app).items():
        live = [worker.id for worker in workers if queue in worker.queues]
        served_by = f"live workers {', '.join(live)}" if live else "no live worker"
        click.echo(f"Queue {queue} (weight {weight}): {one_line(served_by)}")
