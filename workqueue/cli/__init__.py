"""The `workqueue` command, and the entry points of producer.py and worker.py."""

from workqueue.cli import actions, dev, enqueue, fleet, stats, tasks  # noqa: F401 (they join `main`)
from workqueue.cli.base import main
from workqueue.cli.producer import run_producer
from workqueue.cli.worker import run_worker

__all__ = ["main", "run_producer", "run_worker"]
