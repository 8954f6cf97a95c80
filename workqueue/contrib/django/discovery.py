"""Importing the modules in which a project declares its tasks."""

import sys
from importlib import import_module

import django
from django.apps import apps
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from workqueue import WorkQueue
from workqueue.errors import SetupError
lazy from workqueue.contrib.django.backend import adopt_tasks


def find_tasks() -> None:
    """Each app's tasks.py, and what the views import. Nothing is imported by a task's type."""
    autodiscover_modules("tasks")
    if urls := getattr(settings, "ROOT_URLCONF", None):
        import_module(urls)
    names = (f"{app.name}.tasks" for app in apps.get_app_configs())
    modules = list(filter(None, map(sys.modules.get, names)))
    for module in modules:
        for value in vars(module).values():
            # Not isinstance, which would set up each of Django's lazy objects.
            if type(value) is WorkQueue and value.registry.handlers:
                raise SetupError(
                    f"{module.__name__} has tasks on a WorkQueue of its own; in its place use "
                    "`from workqueue.contrib.django import wq`"
                )
    if django.VERSION >= (6,):
        adopt_tasks([*vars(module).values() for module in modules])
