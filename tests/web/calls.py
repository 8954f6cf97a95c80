"""Calls to the API that many tests make, and the handlers that they run."""

from tests.support.waiting import eventually
from workqueue.model.task import STATES

TASKS = "/api/v1/tasks"

HANDLERS = """
import asyncio
import time
from datetime import date
from pathlib import Path

from pydantic import BaseModel

from workqueue import WorkQueue, current_task

wq = WorkQueue()


class Customer(BaseModel):
    name: str
    born: date | None = None


@wq.task(retries=5, queue="high")
def invoice(order_id: int, customer: Customer) -> str:
    return f"{order_id + 1} for {customer.name}"


@wq.task
def echo(value=None):
    return value


@wq.task(retries=0)
def fail(message: str = "no luck"):
    raise RuntimeError(message)


@wq.task(retries=0)
async def hold(until: str = "never"):
    while not Path(until).exists():
        await asyncio.sleep(0.02)


@wq.task(retries=0)
def report():
    while not current_task().canceled:
        current_task().progress(0.5, "halfway")
        time.sleep(0.05)


@wq.task(rate_limit="1/h")
def hourly():
    pass


@wq.cron("0 0 1 1 *")
def yearly():
    pass
"""


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return reply.json()


def refusal(reply, status=400, code="invalid"):
    """The sentence in an error reply."""
    body = ok(reply, status)
    assert body["code"] == code
    return body["error"]


def create(http, task_type="job", **fields):
    return ok(http.post(TASKS, json={"type": task_type, **fields}), 201)


def create_many(http, tasks):
    return ok(http.post(f"{TASKS}/batch", json={"tasks": tasks}), 201)["ids"]


def look_up(http, task_id, **query):
    return ok(http.get(f"{TASKS}/{task_id}", params=query))


def reaches(http, task_id, state):
    eventually(lambda: look_up(http, task_id)["state"] == state)
    return look_up(http, task_id)


def queues(http):
    return {queue["name"]: queue for queue in ok(http.get("/api/v1/queues/stats"))["queues"]}


def count(http, *states):
    return sum(queue[state] for queue in queues(http).values() for state in states or STATES)


def pages(http, **query):
    while True:
        page = ok(http.get(TASKS, params=query))
        yield [task["id"] for task in page["tasks"]]
        if page["next"] is None:
            return
        query["cursor"] = page["next"]


def listed(http, **query):
    return [task_id for page in pages(http, **query) for task_id in page]
