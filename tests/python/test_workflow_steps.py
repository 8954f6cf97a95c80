"""step(), sleep() and receive(), on the test fixture."""

import asyncio
from collections import Counter
from contextlib import suppress
from datetime import date, timedelta
from functools import partial

import pytest
from pydantic import BaseModel

from workqueue import Conflict, InvalidInput, TaskFailed, TaskNotFound, current_task


class Booking(BaseModel):
    day: date
    note: str = ""


def book(day) -> Booking:
    return Booking(day=day)


@pytest.fixture
def calls():
    """calls.of(name) is a step's function, which counts its calls."""

    class Calls(Counter):
        def of(self, name):
            self[name] += 1
            return f"{name} {self[name]}"

    return Calls()


def test_a_finished_step_is_not_run_again_by_any_kind_of_retry(app, queue, calls):
    @app.task(retries=1)
    def job():
        task = current_task()
        first = task.step("first", calls.of, "first")

        def second():
            if calls.of("second") != "second 3":
                raise ValueError("not yet")

        return [first, task.step("second", second)]

    handle = job.enqueue()
    queue.drain()
    assert [(step.name, step.state) for step in handle.get().steps] == [("first", "completed")]
    app.admin.retry(handle.id)
    queue.drain()

    assert handle.result() == ["first 1", None]
    assert calls == {"first": 1, "second": 3}


def test_a_value_is_the_same_on_every_run_and_typed_by_its_annotation(app, queue):
    seen = []

    @app.task
    def job():
        task = current_task()
        values = [
            task.step("typed", book, "2030-01-31"),
            task.step("partial", partial(book, day="2030-01-31")),
            task.step("class", date, 2030, 1, 31),
            task.step("untyped", lambda: (1, date(2030, 1, 31))),
        ]
        seen.append([*values, values[0].model_fields_set])
        task.sleep("nap", 5)

    job.enqueue()
    queue.drain()

    booking = book("2030-01-31")
    assert seen == [[booking, booking, date(2030, 1, 31), [1, "2030-01-31"], {"day"}]] * 2


def test_steps_are_matched_by_name_so_a_deploy_may_add_one(app, queue, calls):
    names = ["a", "c"]

    @app.task
    def job():
        task = current_task()
        values = [task.step(name, calls.of, name) for name in names]
        task.receive("go")
        return values

    handle = job.enqueue()
    queue.drain()
    names[:] = ["b", "c", "a"]
    handle.signal("go")
    queue.drain()

    assert handle.result() == ["b 1", "c 1", "a 1"]


def broken_promise() -> dict:
    return {"day": date(2030, 1, 31)}


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda t: [t.step("page", int), t.step("page", int)], 'used twice .* f"page-{n}"'),
        (lambda t: [t.step("page", int), t.map("page", "other", [])], "used twice"),
        (lambda t: t.step("outer", t.sleep, "nap", 1), "cannot wait inside the step 'outer'"),
        (lambda t: t.step(" ", int), "the name of a step must not be empty"),
        (lambda t: t.step(int, int), "the name of a step must be a valid string"),
        (lambda t: t.step("a", int("1")), "takes a function and then its arguments"),
        (lambda t: t.step("a", coroutine), "await task.astep"),
        (lambda t: t.step("a", lambda: object()), "'a' cannot be stored"),
        (lambda t: t.step("a", lambda: "x" * 2**20), "the limit is 1 MiB"),
        (lambda t: t.step("a", broken_promise), "broke its return annotation"),
        (lambda t: t.sleep("nap", "soon"), "the wait of sleep.* must be a number"),
        (lambda t: t.receive("go", float("nan")), "the wait of receive"),
    ],
)
def test_a_misuse_fails_the_task_at_once_even_if_it_is_caught(app, queue, misuse, cause):
    @app.task
    def job():
        with suppress(Exception):
            misuse(current_task())

    handle = job.enqueue()
    queue.drain()

    with pytest.raises(TaskFailed, match=cause):
        handle.result()
    assert len(handle.get().attempts) == 1


def test_nothing_swallows_a_suspension_and_it_costs_no_retry(app, queue, calls, caplog):
    @app.middleware
    def swallow(task):
        with suppress(BaseException):
            yield

    @app.task(retries=0)
    def job():
        task = current_task()
        for _ in range(3):
            with suppress(BaseException):
                task.sleep("poll", timedelta(days=1))
        task.sleep("past", -5)
        return task.step("last", calls.of, "last"), task.attempt

    handle = job.enqueue()
    queue.drain()

    assert handle.result() == ["last 1", 1]
    slept = [step.ended_at - step.started_at for step in handle.get().steps[:3]]
    assert all(timedelta(days=1) <= each < timedelta(days=1, minutes=1) for each in slept)
    assert (app.counters.read()["job"].done, app.counters.read()["job"].failed) == (1, 0)
    assert not caplog.records


def test_signals_are_kept_and_arrive_in_order_each_once(app, queue):
    @app.task
    def job():
        task = current_task()
        return [task.receive("vote") for _ in range(3)] + [task.receive("end/of it")]

    handle = job.enqueue()
    handle.signal("end/of it", {"big": 2**70})
    handle.signal("vote", 1, id="first")
    queue.drain()
    waiting = handle.get()
    assert (waiting.state, waiting.waiting_for) == ("blocked", "the signal 'vote'")

    handle.signal("vote", 1, id="first")
    with pytest.raises(Conflict, match="another value"):
        handle.signal("vote", 9, id="first")
    handle.signal("other")
    assert handle.get().state == "blocked"
    handle.signal("vote", [])
    handle.signal("vote")
    queue.drain()

    assert handle.result() == [1, [], None, {"big": 2**70}]
    handle.signal("vote", 1, id="first")
    with pytest.raises(Conflict, match="it has ended"):
        handle.signal("vote", 4)
    with pytest.raises(TaskNotFound):
        app.handle("nobody").signal("vote")
    with pytest.raises(InvalidInput, match="name must not be empty"):
        handle.signal("")


def test_a_time_out_is_replayed_and_a_late_signal_is_for_the_next_receive(app, queue):
    @app.task
    def job():
        task, heard = current_task(), []
        for _ in range(2):
            try:
                heard.append(task.receive("approval", timeout=3600))
            except TimeoutError:
                heard.append("timed out")
        task.sleep("so that it is all replayed", 1)
        return heard

    late, in_time = job.enqueue(), job.enqueue()
    queue.drain()
    assert late.get().waiting_for.startswith("the signal 'approval', until 2")
    in_time.signal("approval", "yes")
    queue.advance(3601)
    late.signal("approval", "late")
    queue.drain()
    queue.advance(3601)
    queue.drain()

    assert late.result() == ["timed out", "late"]
    assert in_time.result() == ["yes", "timed out"]


def test_a_time_out_that_is_not_caught_is_not_retried(app, queue):
    job = app.task(name="job")(lambda: current_task().receive("approval", timeout=0))
    handle = job.enqueue()
    queue.drain()

    task = handle.get()
    assert task.error == "the signal 'approval' did not come in time"
    assert (task.state, len(task.attempts), task.steps[0].state) == ("failed", 1, "timed_out")


def test_process_task_may_be_a_workflow(app, queue, calls):
    @app.fallback
    def process_task(task_type, payload):
        if task_type == "double":
            return payload["n"] * 2
        task = current_task()
        return task.step("a", calls.of, "a"), task.map("all", "double", [{"n": 1}, {"n": 2}])

    handle = app.enqueue("flow")
    queue.drain()

    assert handle.result() == ["a 1", [2, 4]]


async def in_a_group(*branches):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(branch) for branch in branches]
    return [task.result() for task in tasks]


@pytest.mark.parametrize(
    "together", [asyncio.gather, partial(asyncio.gather, return_exceptions=True), in_a_group]
)
def test_a_branch_that_waits_lets_the_others_go_on(app, queue, calls, together):
    async def slow(name):
        await asyncio.sleep(0.02)
        return calls.of(name)

    async def ask():
        draft = await current_task().astep("draft", slow, "draft")
        await asyncio.sleep(0.02)
        return draft, await current_task().astep("mail", calls.of, "mail")

    @app.task
    async def job():
        task = current_task()
        return await together(task.areceive("a"), ask(), task.areceive("b"), task.asleep("nap", 9))

    handle = job.enqueue()
    queue.drain()
    assert calls == {"draft": 1, "mail": 1}
    assert handle.get().waiting_for == "the signal 'a', among 2 waits"
    handle.signal("b", 2)
    queue.drain()
    assert handle.get().waiting_for == "the signal 'a'"
    handle.signal("a", 1)
    queue.drain()

    assert handle.result() == [1, ["draft 1", "mail 1"], 2, None]


@pytest.mark.parametrize("is_sent_early", [False, True])
def test_branches_may_not_share_a_waits_name(app, queue, is_sent_early):
    async def branch(name, seconds):
        await current_task().astep(name, asyncio.sleep, seconds)
        return await current_task().areceive("job")

    @app.task
    async def job():
        await asyncio.gather(branch("slow", 0.05), branch("fast", 0))

    handle = job.enqueue()
    for number in range(2 * is_sent_early):
        handle.signal("job", number)
    queue.drain()

    with pytest.raises(TaskFailed, match=r"two branches call receive\('job'\) side by side"):
        handle.result()


def test_waits_may_share_a_name_where_their_order_is_sure(app, queue):
    async def listen():
        return await current_task().areceive("vote")

    @app.task
    async def job():
        votes = await asyncio.gather(*(current_task().areceive("vote") for _ in range(2)))
        for _ in range(2):
            votes += await asyncio.gather(listen())
        votes.append(await listen())
        await current_task().asleep("so that it is all replayed", 1)
        return votes

    handle = job.enqueue()
    queue.drain()
    for vote in range(5):
        handle.signal("vote", vote)
    queue.drain()

    assert handle.result() == [0, 1, 2, 3, 4]


def test_a_background_loop_neither_prevents_a_wait_nor_times_it_out(app, queue):
    @app.task(timeout=0.5, retries=0)
    async def job():
        background = asyncio.create_task(asyncio.Event().wait())
        try:
            await current_task().asleep("nap", 60)
        finally:
            background.cancel()

    handle = job.enqueue()
    queue.drain()

    assert handle.get().state == "completed"


def test_a_step_may_enqueue_a_task_whose_result_is_then_awaited(app, queue):
    later = app.task(book).options(delay=3600)

    @app.task
    def job() -> date:
        handle = current_task().step("ask", later.enqueue, "2030-01-31")
        current_task().sleep("nap", 1)
        return handle.result().day

    handle = job.enqueue()
    queue.drain()

    assert (handle.result(), len(queue.tasks("book"))) == (date(2030, 1, 31), 1)


def test_a_step_that_is_running_when_its_sibling_fails_is_stored(app, queue, calls):
    async def slow():
        await asyncio.sleep(0.05)
        return calls.of("slow")

    async def flaky():
        assert calls.of("flaky") == "flaky 2"

    @app.task
    async def job():
        task = current_task()
        return await asyncio.gather(task.astep("slow", slow), task.astep("flaky", flaky))

    handle = job.enqueue()
    queue.drain()

    assert handle.result() == ["slow 1", None]
    assert calls == {"slow": 1, "flaky": 2}


def test_a_waiting_task_keeps_its_turn_but_not_its_slot(app, queue):
    events = []

    def wait(name: str, account: int = 1):
        current_task().step("note", events.append, name)
        current_task().receive("go")

    ordered = app.task(name="ordered", key="account", ordered=True)(wait)
    capped = app.task(name="capped", max_running=1)(wait)
    first = ordered.enqueue("first in order")
    ordered.enqueue("second in order")
    capped.enqueue_many([{"name": "capped"}] * 2)
    queue.drain()
    assert sorted(events) == ["capped", "capped", "first in order"]

    first.signal("go")
    queue.drain()
    assert events[3:] == ["second in order"]


def test_a_task_with_steps_neither_expires_nor_is_debounced_away(app, queue):
    @app.task(expires=10)
    def job(version: int):
        current_task().receive("go")
        current_task().sleep("nap", 3600)
        return version

    debounced = job.options(unique="doc", debounce=1)
    first = debounced.enqueue(1)
    queue.drain()
    second = debounced.enqueue(2)
    queue.advance(60)
    first.signal("go")
    second.signal("go")
    queue.drain()

    assert (first.result(), second.result()) == (1, 2)
