import django
from django.db import transaction
from django.http import HttpResponse
from django.urls import path
from shop.models import Item
from shop.tasks import rename

if django.VERSION >= (6,):
    import shop.jobs  # noqa: F401


@transaction.atomic
def add(request, name):
    rename.enqueue(Item.objects.create(name=name).pk)
    transaction.set_rollback(name == "undone")
    return HttpResponse()


urlpatterns = [path("add/<name>", add)]
