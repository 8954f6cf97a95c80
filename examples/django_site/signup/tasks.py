"""Run these with `workqueue worker signup.tasks:wq`."""

import os
from collections.abc import Iterator

import django
from django.apps import apps
from django.contrib.auth import get_user_model
from django.db import close_old_connections

from workqueue import CurrentTask, WorkQueue

wq = WorkQueue()


@wq.on_start
def set_up_django() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "signup.settings")
    if not apps.ready:
        django.setup()


@wq.middleware
def fresh_connections(task: CurrentTask) -> Iterator[None]:
    """What Django does around each request: drop connections that are old or broken."""
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


@wq.task
def send_welcome(user_id: int) -> None:
    user = get_user_model().objects.get(pk=user_id)
    user.email_user("Welcome", f"Hello, {user.username}.")
