"""The `workqueue` command, and the entry points of producer.py and worker.py."""

# Importing these adds their commands to `main`.
from workqueue.cli import actions, dev, enqueue, fleet, limits, stats, tasks  # noqa: F401
from workqueue.cli.base import main
from workqueue.cli.producer import run_producer
from workqueue.cli.worker import run_worker

__all__ = ["main", "run_producer", "run_worker"]
