"""Runs arq's workers, and stands in for arq's pool and jobs (docs/how-to/move-from-arq.md)."""

lazy from workqueue.contrib.arq.jobs import Job
lazy from workqueue.contrib.arq.pool import create_pool

__all__ = ["Job", "create_pool"]
