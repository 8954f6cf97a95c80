"""A TARGET for any command: the project's WorkQueue, with Django set up and every task found."""

import logging

import django
from django.apps import apps

from workqueue.contrib.django.discovery import find_tasks
from workqueue.contrib.django.queue import wq

__all__ = ["wq"]

if not apps.ready:
    django.setup()
find_tasks()

# Django's two lines for each task say what logs.txt does, and cost more than a short task.
if not logging.getLogger("django.tasks").level:
    logging.getLogger("django.tasks").setLevel(logging.WARNING)
