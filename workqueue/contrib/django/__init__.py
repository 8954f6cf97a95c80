"""WorkQueue as a Django app, and a backend for `django.tasks` (docs/how-to/use-with-django.md)."""

lazy from workqueue.contrib.django.backend import Backend
lazy from workqueue.contrib.django.queue import wq
lazy from workqueue.contrib.django.task import options

__all__ = ["Backend", "options", "wq"]
