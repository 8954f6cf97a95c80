import time

from asgiref.sync import sync_to_async
from django.db import connection, transaction

from shop.models import Item
from workqueue import current_task
from workqueue.contrib.django import wq


@wq.task(retries=0)
def rename(pk: int) -> str:
    with transaction.atomic():
        item = Item.objects.get(pk=pk)
        item.name = item.name.upper()
        item.save()
        echo.enqueue(item.name)
    return item.name


@wq.task
def echo(value=None):
    return value


@wq.task(retries=0)
def count_on_thread() -> int:
    return Item.objects.count()


@wq.task(retries=0)
async def count_on_loop() -> int:
    return await Item.objects.acount()


@wq.task(retries=0)
async def count_in_step() -> int:
    return await current_task().astep("count", Item.objects.count)


@wq.task(retries=0, process=True)
def count_in_child() -> int:
    return Item.objects.count()


@wq.task(retries=0, process=True)
async def count_on_childs_loop() -> int:
    return await Item.objects.acount()


@wq.task(retries=0)
def wait_for_count() -> int:
    return count_on_loop.enqueue().result(10)


@wq.task(retries=0)
def break_a_rule(raw: int) -> None:
    if raw:
        connection.cursor().execute("SELECT * FROM nowhere")
    Item.objects.create(name=None)


@wq.task(retries=0, timeout=0.2)
async def get_stuck() -> None:
    await sync_to_async(time.sleep)(60)


@wq.cron("0 3 * * *")
def nightly() -> None:
    Item.objects.all().delete()
