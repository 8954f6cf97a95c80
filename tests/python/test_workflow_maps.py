"""map(), and depends_on with allow_failure, on the test fixture."""

import asyncio
from collections import Counter
from datetime import date

import pytest

from workqueue import TaskCanceled, TaskFailed, current_task

DAYS = [date(2030, 1, day) for day in (1, 2, 3, 4)]


@pytest.fixture
def read(app):
    """A child. It fails for the pages in `read.broken`, and waits for a signal in `read.held`."""

    @app.task(retries=0)
    def read(page: int) -> date:
        current_task().step("count", read.runs.update, [page])
        if page in read.held:
            current_task().receive("go")
        if page in read.broken:
            raise ValueError(f"page {page} is blank")
        return DAYS[page]

    read.runs, read.broken, read.held = Counter(), set(), set()
    return read


@pytest.fixture
def publish(app, read):
    @app.task
    def publish(pages: int = 4, allow_failure: bool = False):
        items = ({"page": page} for page in range(pages))
        publish.results = current_task().map("ocr", read, items, allow_failure=allow_failure)

    return publish


def children(queue):
    return sorted(queue.tasks("read"), key=lambda task: task.payload["page"])


def test_results_come_in_order_and_typed_though_the_children_are_gone(app, queue, read, publish):
    read.held = {0}
    handle = publish.enqueue()
    queue.drain()
    waiting = handle.get()
    assert waiting.waiting_for == "1 of the 4 children of the map 'ocr' to end"
    assert (waiting.state, waiting.progress.fraction) == ("blocked", 0.75)
    assert {child.mapped_by for child in children(queue)} == {handle.id}

    assert app.admin.apply_to_matching("delete", state="completed") == 3
    app.handle(children(queue)[0].id).signal("go")
    queue.drain()

    assert publish.results == DAYS
    assert read.runs == dict.fromkeys(range(4), 1)


def test_an_empty_map_returns_at_once_and_is_replayed(app, queue, read):
    runs = []

    @app.task
    def job():
        runs.append(current_task().map("ocr", read, [{"page": 0}] * len(runs)))
        current_task().sleep("nap", 1)

    job.enqueue()
    queue.drain()

    assert (runs, read.runs) == ([[], []], {})


def test_with_allow_failure_a_place_holds_what_went_wrong(app, queue, read, publish):
    read.broken, read.held = {1}, {2, 3}
    handle = publish.enqueue(allow_failure=True)
    queue.drain()
    app.admin.cancel(children(queue)[2].id)
    app.admin.delete(children(queue)[3].id)
    queue.drain()

    day, failed, canceled, deleted = publish.results
    assert (day, type(failed), failed.error) == (DAYS[0], TaskFailed, "page 1 is blank")
    assert "raise ValueError" in failed.traceback
    assert (type(canceled), type(deleted)) == (TaskCanceled, TaskCanceled)
    assert handle.get().progress.message == "ocr: 4 of 4 ended, 3 failed"


def test_a_failed_child_fails_its_parent_and_a_retry_runs_only_those(app, queue, read, publish):
    read.broken = {1, 2, 3}
    handle = publish.enqueue()
    queue.drain()
    with pytest.raises(TaskFailed, match="page 1 is blank"):
        handle.result()
    assert (len(handle.get().attempts), handle.get().steps[0].state) == (1, "failed")

    read.broken = set()
    whole, _, fixed, trimmed = children(queue)
    app.admin.retry(fixed.id)
    queue.drain()
    app.admin.apply_to_ids("delete", [whole.id, trimmed.id])
    app.admin.retry(handle.id)
    queue.drain()

    assert publish.results == DAYS
    assert [(child.payload["page"], len(child.attempts)) for child in children(queue)] == [
        (1, 2),
        (2, 2),
        (3, 1),
    ]


def test_a_retry_needs_no_list_while_the_failed_children_are_kept(app, queue, read):
    read.broken = {1}

    @app.task
    def job():
        todo = [{"page": page} for page in range(4) if page not in read.runs or page in read.broken]
        return current_task().map("ocr", read, todo)

    handle = job.enqueue()
    queue.drain()
    read.broken = set()
    app.admin.retry(handle.id)
    queue.drain()

    assert handle.result() == [str(day) for day in DAYS]


def test_a_child_is_not_made_again_from_another_list(app, queue, read):
    read.broken, pages = {1}, [0, 1]
    job = app.task(name="job")(
        lambda: current_task().map("ocr", read, [{"page": p} for p in pages])
    )
    handle = job.enqueue()
    queue.drain()
    assert (
        f"item 1 of the map 'ocr': task {children(queue)[1].id}"
        in handle.get().attempts[0].traceback
    )
    app.admin.delete(children(queue)[1].id)
    pages[:] = [1, 2]
    app.admin.retry(handle.id)
    queue.drain()

    with pytest.raises(TaskFailed, match="not the one that it began with; make the list in a step"):
        handle.result()


@pytest.mark.parametrize(("is_dealt_with", "done"), [(True, []), (False, ["ship"])])
def test_a_retry_reopens_only_a_map_that_failed_its_task(app, queue, read, is_dealt_with, done):
    read.broken, events = {0}, []

    @app.task(retries=0)
    def job():
        task = current_task()
        try:
            task.map("ocr", read, [{"page": 0}])
            task.step("ship", events.append, "ship")
        except TaskFailed:
            task.step("apologise", events.append, "apologise")
            if not is_dealt_with:
                raise ValueError("no pages") from None
        assert not read.broken

    handle = job.enqueue()
    queue.drain()
    read.broken = set()
    app.admin.retry(handle.id)
    queue.drain()

    assert (handle.get().state, events) == ("completed", ["apologise", *done])


def test_a_child_that_is_retried_by_hand_is_waited_for(app, queue, read, publish):
    read.broken, read.held = {1}, {2}
    publish.enqueue()
    queue.drain()
    read.broken, read.held = set(), {1, 2}
    app.admin.retry(children(queue)[1].id)
    for child in children(queue)[2:0:-1]:
        app.handle(child.id).signal("go")
        queue.drain()

    assert publish.results == DAYS


def test_canceling_a_parent_cancels_all_below_it_and_a_retry_resumes(app, queue, read, publish):
    read.held = {1, 2}
    outer = app.task(name="outer")(lambda: current_task().map("all", publish, [{}])).enqueue()
    queue.drain()
    outer.cancel()
    assert queue.enqueued() == []
    assert outer.get().steps[0].state == "abandoned"

    read.held = set()
    app.admin.retry(outer.id)
    queue.drain()

    assert (outer.result(), publish.results) == ([None], DAYS)
    assert read.runs == dict.fromkeys(range(4), 1)


def test_maps_run_side_by_side_in_a_coroutine(app, queue, read):
    @app.task
    async def job():
        task = current_task()
        low = read.options(queue="low")
        return await asyncio.gather(
            task.amap("a", read, [{"page": 0}]), task.amap("b", low, [{"page": 1}] * 600)
        )

    handle = job.enqueue()
    queue.drain()

    assert handle.result() == [["2030-01-01"], ["2030-01-02"] * 600]
    assert Counter(child.queue for child in children(queue)) == {"default": 1, "low": 600}


@pytest.mark.parametrize(
    ("child", "items", "cause"),
    [
        (lambda read: read, [{"page": 0}, {"page": "x"}], "item 1: read: payload.page must be"),
        (lambda read: read, [0], "item 0: it must be a dict of arguments"),
        (lambda read: read.options(unique="k"), [{"page": 0}], "the option unique"),
        (lambda read: read.options(id="k"), [{"page": 0}], "the option id"),
        (lambda read: print, [], "takes a function under @wq.task"),
    ],
)
def test_a_bad_map_enqueues_nothing(app, queue, read, child, items, cause):
    handle = app.task(name="job")(lambda: current_task().map("ocr", child(read), items)).enqueue()
    queue.drain()

    with pytest.raises(TaskFailed, match=cause):
        handle.result()
    assert (children(queue), len(handle.get().attempts)) == ([], 1)


@pytest.mark.parametrize("is_through_another", [False, True])
def test_a_child_behind_its_ordered_parent_is_refused(app, queue, is_through_another):
    @app.task
    def between(accounts: list[int]):
        current_task().map("all", post, [{"account": account} for account in accounts])

    @app.task(key="account", ordered=True)
    def post(account: int, accounts: list[int] | None = None):
        if accounts and is_through_another:
            current_task().map("one", between, [{"accounts": accounts}])
        elif accounts:
            between(accounts)

    fine, stuck = post.enqueue(1, [3]), post.enqueue(2, [3] * 600 + [2])
    queue.drain()

    assert fine.get().state == "completed"
    with pytest.raises(TaskFailed, match=r"item 600 of the map 'all' is refused: .* never start"):
        stuck.result()
    assert len(queue.tasks("post")) == 3


@pytest.mark.parametrize("have_ended_first", [False, True])
def test_allow_failure_runs_a_task_however_its_parents_ended(app, queue, read, have_ended_first):
    seen = []
    gather = app.task(name="gather")(lambda: seen.extend(current_task().parents))
    read.broken, read.held = {1}, {2, 3}
    parents = read.enqueue_many({"page": page} for page in range(4))

    def end_parents():
        queue.drain()
        parents[2].cancel()
        parents[3].cancel()

    if have_ended_first:
        end_parents()
    strict = gather.options(depends_on=parents[:2]).enqueue()
    gather.options(depends_on=parents, allow_failure=True, delay=60).enqueue()
    if not have_ended_first:
        end_parents()
    assert "which has failed" in strict.get().waiting_for
    app.admin.apply_to_ids("delete", [parent.id for parent in parents])
    queue.drain()

    assert (seen[0], seen[1].error) == ("2030-01-01", "page 1 is blank")
    assert list(map(type, seen[1:])) == [TaskFailed, TaskCanceled, TaskCanceled]
    assert (strict.get().state, app.admin.history_stats().needed_bytes > 0) == ("canceled", False)
