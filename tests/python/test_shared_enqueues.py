"""Coroutines that enqueue at the same time share calls to Redis, but nothing else."""

import asyncio
import multiprocessing
import threading

import pytest

from tests.support.waiting import eventually
from workqueue import Conflict, InvalidInput, RedisUnavailable, WorkQueue


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def pending_numbers(wq):
    return [task.payload["n"] for task in wq.admin.tasks(state="pending", limit=500).tasks]


def test_they_share_round_trips_and_keep_their_order(proxy):
    wq = WorkQueue(proxy.url)
    wq.enqueue("job", {"n": 0})
    proxy.lag, before = 0.02, proxy.requests

    handles = together(*(wq.aenqueue("job", {"n": n}) for n in range(1, 200)))

    assert proxy.requests - before < 50
    proxy.lag = 0
    assert pending_numbers(wq) == list(range(200))
    assert [handle.get().payload["n"] for handle in handles] == list(range(1, 200))


def test_a_refusal_reaches_only_its_own_caller(proxy):
    wq = WorkQueue(proxy.url)
    wq.enqueue("job", {"n": 0}, id="taken")
    proxy.lag = 0.02
    options = [{}, {"unique": "a"}, {"id": "taken"}, {"unique": "a"}, {"depends_on": ["x"]}, {}]

    outcomes = together(*(wq.aenqueue("job", {"n": n}, **o) for n, o in enumerate(options, 1)))

    assert isinstance(outcomes[2], Conflict)
    assert isinstance(outcomes[4], InvalidInput)
    assert outcomes[1].id == outcomes[3].id
    assert pending_numbers(wq) == [0, 1, 2, 6]


def test_a_queue_whose_key_is_taken_fails_only_its_own_callers(proxy, server):
    wq = WorkQueue(proxy.url)
    server.client.set("{task_queue}:queue:taken", "by another program")
    proxy.lag = 0.02
    queues = ["default", "default", "taken", "default"]

    outcomes = together(*(wq.aenqueue("job", {"n": n}, queue=q) for n, q in enumerate(queues)))

    assert isinstance(outcomes[2], RedisUnavailable)
    assert [outcomes[n].get().payload["n"] for n in (0, 1, 3)] == [0, 1, 3]


def test_an_outage_names_only_the_callers_own_task(proxy):
    wq = WorkQueue(proxy.url)
    wq.enqueue("job")
    proxy.close()

    errors = together(*(wq.aenqueue("job", id=f"task-{n}") for n in range(2000)))

    for n, error in enumerate(errors):
        assert isinstance(error, RedisUnavailable)
        assert list(error.ids) in ([], [f"task-{n}"])


def test_a_caller_that_gives_up_spoils_nothing_for_the_others(proxy):
    wq = WorkQueue(proxy.url)
    proxy.lag = 0.02
    impatient = asyncio.wait_for(wq.aenqueue("job"), 0.001)

    gave_up, handle = together(impatient, wq.aenqueue("job"))

    assert isinstance(gave_up, TimeoutError)
    assert handle.get().state == "pending"
    eventually(lambda: all(thread.name != "enqueue" for thread in threading.enumerate()))


def test_checks_run_side_by_side_off_the_loop_and_the_order_holds(wq):
    last_is_checked = threading.Event()

    @wq.check
    def check(task_type, payload):
        if payload["n"] == 0:
            assert last_is_checked.wait(10)
        elif payload["n"] == 1:
            raise ValueError("not this one")
        elif payload["n"] == 19:
            last_is_checked.set()

    outcomes = together(*(wq.aenqueue("job", {"n": n}) for n in range(20)))

    assert isinstance(outcomes[1], InvalidInput)
    assert pending_numbers(wq) == [0, *range(2, 20)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_has_a_thread_of_its_own(wq):
    child = multiprocessing.get_context("fork").Process(
        target=lambda: together(wq.aenqueue("job", {"n": 2})), daemon=True
    )
    together(wq.aenqueue("job", {"n": 1}))
    child.start()
    child.join(20)

    assert pending_numbers(wq) == [1, 2]
