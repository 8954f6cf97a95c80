"""Run these with `python manage.py workqueue worker`."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.tasks import task
from django.utils import timezone

from workqueue.contrib.django import wq


@task(retries=5)
def send_welcome(user_id: int) -> None:
    user = User.objects.get(pk=user_id)
    user.email_user("Welcome", f"Hello, {user.username}.")


@wq.cron("0 3 * * *")
async def deactivate_idle_users() -> int:
    idle = User.objects.filter(last_login__lt=timezone.now() - timedelta(days=365))
    return await idle.aupdate(is_active=False)
