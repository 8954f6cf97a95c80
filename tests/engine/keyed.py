"""Handlers with keys, orders and shared limits. Their payloads are as in jobs.py."""

from tests.engine.jobs import note, process_task, wq
from workqueue import Limit, Retry, current_task

TARGET = f"{__name__}:wq"
VENDOR = Limit("vendor", max_running=2)


def handler(name, **options):
    wq.task(name=name, **options)(lambda **payload: process_task(name, payload))


handler("report", key="tenant")
handler("export", key="tenant", max_running=1)
handler("ship", key="order", ordered=True, limit="orders", retries=2, backoff=0.05)
handler("bill", limit="orders", retries=0)
handler("sync", key="tenant", max_running=1, limit=[VENDOR])
handler("fresh", expires=0.5, retries=5, backoff=0)


@wq.task(limit=[VENDOR], retries=1)
def call(pause: float = 0):
    note("starts.txt", current_task())
    if pause and current_task().attempt == 1:
        raise Retry(delay=pause, pause_limit=True)
