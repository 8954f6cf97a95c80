"""Within a queue, a task with a higher priority runs first."""

import pytest

from tests.support.waiting import eventually
from workqueue import InvalidInput

APP = """
    from workqueue import WorkQueue, current_task

    wq = WorkQueue()

    @wq.task
    def note(name: str):
        with open("order.txt", "a") as file:
            print(name, file=file)
        return current_task().queue

    @wq.task(max_running=1, backoff=0)
    def flaky(name: str):
        if current_task().attempt == 1:
            raise OSError("once")
        return note(name)
"""


@pytest.fixture(autouse=True)
def _app(project):
    project.write("myapp.py", APP)


def test_higher_runs_first_and_equals_in_order(project, wq):
    for name, priority in zip("abcdefg", (0, -5, 9, 100, 10, 9, -100), strict=True):
        wq.enqueue("note", {"name": name}, priority=priority)
    wq.enqueue_many([{"type": "note", "payload": {"name": "h"}, "priority": "10"}])

    pages = [wq.admin.tasks(queue="default", limit=3)]
    while pages[-1].next:
        pages.append(wq.admin.tasks(queue="default", limit=3, cursor=pages[-1].next))
    listed = [task.payload["name"] for page in pages for task in page.tasks]
    assert project.run("worker", "myapp:wq", "--burst", "--concurrency", 1).returncode == 0
    assert project.lines("order.txt") == listed == list("dehcfabg")


def test_it_stays_one_queue_to_users(project, wq):
    wq.admin.pause("low")
    handles = [wq.enqueue("flaky", {"name": "x"}, queue="low", priority=p) for p in (3, 0, -3)]
    project.worker("myapp:wq")

    stats = {queue.name: queue for queue in wq.admin.queue_stats()}
    assert list(stats) == ["critical", "high", "default", "low"]
    assert (stats["low"].pending, stats["low"].held_back) == (3, 3)
    task = handles[0].get()
    assert (task.queue, task.priority) == ("low", 3)
    assert task.waiting_for == "the paused queue low to be resumed"

    wq.admin.resume("low")
    assert [handle.result(30) for handle in handles] == ["low"] * 3
    assert len(wq.admin.tasks(queue="low", state="completed").tasks) == 3


def test_it_takes_no_share_from_other_queues(project, wq):
    for queue, priority in (("high", 0), ("low", 50), ("low", 60)):
        task = {"type": "note", "payload": {"name": queue}, "queue": queue, "priority": priority}
        wq.enqueue_many([task] * 100)
    burst = ("worker", "myapp:wq", "--burst", "--concurrency", 1)
    assert project.run(*burst, WORKQUEUE_BURST_TASKS=60).returncode == 0
    assert 45 <= project.lines("order.txt").count("high") <= 55


def test_an_idle_worker_is_woken_for_it(project, wq, server):
    wq.enqueue("note", {"name": "a"}, priority=7)
    assert server.client.exists("{task_queue}:bell:default")
    project.worker("myapp:wq")
    eventually(lambda: project.lines("order.txt") == ["a"])


@pytest.mark.parametrize("priority", [101, -101, 1.5, True, "high"])
def test_a_bad_one_is_refused(wq, priority):
    with pytest.raises(InvalidInput, match="priority"):
        wq.enqueue("note", priority=priority)
