"""Django's own kind of task, in a module that only the URLs import."""

import time

import django
from django.dispatch import receiver
from django.tasks import task
from django.tasks.signals import task_finished, task_started

from shop.models import Item
from workqueue import current_task
from workqueue.contrib.django import options


class OutOfStock(Exception):
    pass


@task
def mixed(first, /, second=2, *rest, last=None, **others):
    return first, second, rest, last, others


@task(queue_name="Mail", priority=5)
async def count(plus: int = 0):
    return await Item.objects.acount(), plus


@task
def sell(name):
    raise OutOfStock(f"no {name}\nValueError: misleading")


@task
def not_json():
    return {1}


@task(takes_context=True)
@options(retries=7, backoff=0)
def succeed_at(context, attempt):
    if context.attempt < attempt:
        raise OSError("not yet")
    result = context.task_result
    return context.attempt, result.id, result.status, result.args, len(result.errors)


@task
@options(timeout=0.2)
def hang():
    time.sleep(5)


@task(**{"key": "tenant", "max_running": 1} if django.VERSION >= (6, 1) else {})
def export(tenant):
    name = current_task().step("add", lambda: Item.objects.create(name=tenant).name)
    current_task().sleep("rest", 0.01)
    return name


def undeclared():
    open("was-run", "w").close()


@receiver([task_started, task_finished])
def record(sender, task_result, **_):
    Item.objects.using("other").create(name=f"{task_result.id} {task_result.status}")
