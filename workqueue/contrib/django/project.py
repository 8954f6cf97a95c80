"""A TARGET for any command: the project's WorkQueue, with Django set up and every task found."""

import django
from django.apps import apps

from workqueue.contrib.django.discovery import find_tasks
from workqueue.contrib.django.queue import wq

__all__ = ["wq"]

if not apps.ready:
    django.setup()
find_tasks()
