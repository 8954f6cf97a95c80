"""WorkQueue under Django: its `django.tasks` backend and `manage.py workqueue worker`, with the
same settings and count as without Django.
"""

from bench.adapters.django_site.adapter import DjangoAdapter
from bench.adapters.workqueue_counts import completed


class DjangoWorkQueueAdapter(DjangoAdapter):
    worker_arguments = ("django", "workqueue", "worker")

    def __init__(self) -> None:
        self.worker_environment = {"PORT_WORKER": "off"}

    def finished(self) -> int:
        return completed()


ADAPTER = DjangoWorkQueueAdapter()
