"""Metadata that a hook adds to every task."""

import asyncio
from contextvars import ContextVar

import pytest

from workqueue import InvalidInput, current_task
from workqueue.errors import SetupError

request_id = ContextVar("request_id", default=None)


@pytest.fixture
def child(app, queue):
    @app.on_enqueue
    def add_request_id(task):
        if found := task.parent.metadata.get("request") if task.parent else request_id.get():
            task.metadata.setdefault("request", found)

    @app.task
    def child() -> None:
        pass

    return child


def test_it_follows_the_work_into_its_children_and_is_searched(app, queue, child):
    @app.task
    def parent() -> None:
        current_task().step("one", child.enqueue)
        current_task().map("more", child, [{}, {}])

    child.enqueue()
    with request_id.set("Req-7"):
        asyncio.run(parent.options(metadata={"own": 1}).aenqueue())
    queue.drain()

    assert queue.tasks("parent")[0].metadata == {"own": 1, "request": "Req-7"}
    assert [task.metadata for task in queue.tasks("child")] == [{}, *[{"request": "Req-7"}] * 3]
    assert len(app.admin.tasks(q="req-7").tasks) == 4
    assert app.admin.apply_to_matching("delete", q="REQ-7", type="child") == 3


def test_a_resend_from_another_request_is_the_same_task(queue, child):
    for request in ("first", "second"):
        with request_id.set(request):
            child.options(id="once").enqueue()
    assert [task.metadata for task in queue.tasks()] == [{"request": "first"}]


def test_what_is_not_json_is_refused(queue, child):
    with request_id.set(object()), pytest.raises(InvalidInput, match="metadata"):
        child.enqueue()
    assert queue.tasks() == []


def test_an_async_hook_is_refused(app):
    async def hook(task): ...

    with pytest.raises(SetupError, match="must not be async"):
        app.on_enqueue(hook)
