"""The ways in: async callers, forked callers, HTTP and a bare RPUSH."""

import asyncio
import json
import multiprocessing
import signal
from datetime import timedelta

import pytest

from tests.python.apps import outcomes as tasks
from tests.support.waiting import eventually
from workqueue import TaskCanceled, TaskFailed

pytestmark = pytest.mark.usefixtures("shared")


@pytest.fixture(scope="module")
def producer(shared):
    return shared.producer(f"{tasks.__name__}:wq")


def test_every_call_has_an_async_form():
    async def call():
        one = await tasks.double.aenqueue(1)
        many = await tasks.double.aenqueue_many([{"number": 2}, {"number": 3}])
        by_name = await tasks.wq.aenqueue("double", {"number": 4})
        mixed = await tasks.wq.aenqueue_many([{"type": "double", "payload": {"number": 5}}])
        results = [await handle.aresult(20) for handle in (one, *many, by_name, *mixed)]
        assert results == [2, 4, 6, 8, 10]
        assert (await one.aget()).state == "completed"

        with pytest.raises(TaskFailed, match="SkipRetry: the order is gone"):
            await (await tasks.acts["async"].aenqueue(["skip"])).aresult(20)

        later = await tasks.double.options(delay=3600).aenqueue(1)
        with pytest.raises(TimeoutError, match="has not ended"):
            await later.aresult(0.05)
        waiting = asyncio.create_task(later.aresult(20))
        await later.acancel()
        with pytest.raises(TaskCanceled):
            await waiting

    asyncio.run(call())


def test_hundreds_of_waiters_hold_no_threads_and_are_woken(shared):
    gate = tasks.double.options(delay=3600).enqueue(0)
    handles = tasks.double.options(depends_on=[gate]).enqueue_many(
        {"number": n} for n in range(500)
    )

    async def wait():
        results = asyncio.gather(*(handle.aresult(60) for handle in handles))
        await asyncio.sleep(0)
        # This needs a thread of the default executor, which has at most 32.
        await asyncio.to_thread(shared.wq.admin.retry, gate.id)
        return await results

    assert asyncio.run(wait()) == [2 * n for n in range(500)]


@pytest.mark.parametrize("method", ["aenqueue", "aresult", "aget", "acancel"])
def test_the_callers_loop_runs_on_while_redis_does_not_answer(shared, method):
    handle = tasks.double.options(delay=0 if method == "aresult" else 3600).enqueue(1)
    redis = shared.server.process

    async def call():
        waiting = asyncio.create_task(
            tasks.double.aenqueue(1) if method == "aenqueue" else getattr(handle, method)()
        )
        for _ in range(5):
            await asyncio.sleep(0.01)
        assert not waiting.done()
        redis.send_signal(signal.SIGCONT)
        assert await waiting

    redis.send_signal(signal.SIGSTOP)
    try:
        asyncio.run(call())
    finally:
        redis.send_signal(signal.SIGCONT)


def _double_some(numbers, answers):
    handles = [tasks.double.enqueue(number) for number in numbers]
    answers.put({handle.id: handle.result(30) for handle in handles})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_caller_and_its_parent_do_not_share_connections_or_ids():
    assert tasks.double.enqueue(1).result(20) == 2
    forking = multiprocessing.get_context("fork")
    answers = forking.Queue()
    children = [
        forking.Process(target=_double_some, args=(range(start, start + 50), answers), daemon=True)
        for start in (50, 100)
    ]
    for child in children:
        child.start()
    _double_some(range(50), answers)

    results = answers.get(timeout=40) | answers.get(timeout=40) | answers.get(timeout=40)
    assert sorted(results.values()) == [2 * n for n in range(150)]
    for child in children:
        child.join()


@pytest.mark.parametrize("way", ["http", "rpush", "client"])
def test_the_decorators_options_apply_however_the_task_came(shared, producer, way):
    task = {"id": f"by-{way}", "type": "hang"}
    if way == "http":
        producer.http.post("/enqueue", json=task).raise_for_status()
    elif way == "rpush":
        shared.server.client.rpush("task_queue", json.dumps(task))
    else:
        shared.wq.enqueue_many([task])
    shared.running.says(f"Task by-{way} (hang) failed: timed out after 0.2 s")

    waiting = shared.wait_for_state(task["id"], "retry")
    assert waiting.queue == ("reports" if way == "http" else "default")
    assert waiting.retries == 0
    wait = waiting.run_at - waiting.attempts[0].ended_at
    assert timedelta(minutes=59) < wait < timedelta(minutes=76)


def test_a_tasks_own_options_come_before_the_decorators(shared):
    assert shared.wq.enqueue("hang", {"seconds": 0.4}, timeout=30).result(20) is None
    handle = tasks.hang.options(retries=2).options(backoff=0, timeout=0.01).enqueue()

    with pytest.raises(TaskFailed, match=r"timed out after 0\.01 s"):
        handle.result(20)
    assert len(handle.get().attempts) == 3


def test_a_producer_that_knows_the_handlers_checks_and_lists_them(producer):
    refusal = producer.http.post("/enqueue", json={"type": "double", "payload": {"number": "x"}})
    reply = producer.http.post("/enqueue", json={"type": "double", "payload": {"number": "21"}})

    assert refusal.status_code == 400
    assert "payload.number must be a whole number" in refusal.text
    assert tasks.wq.handle(reply.json()["id"]).result(20) == 42
    assert "wait_for_file" in producer.http.get("/openapi.json").text


def test_a_producer_that_knows_the_handlers_refuses_a_misspelt_limit_key(producer):
    refusal = producer.http.put("/api/v1/limits/double", json={"max_running": 1, "key": "numbr"})

    assert refusal.status_code == 400
    assert "key 'numbr' is not one of the arguments of double" in refusal.text


def test_a_type_with_no_handler_reaches_process_task(shared):
    tasks.wq.enqueue("resize_image", {"new_x": 64, "new_y": 48}, retries=1).result(20)

    eventually(lambda: "new_x=64, new_y=48" in shared.running.output)
