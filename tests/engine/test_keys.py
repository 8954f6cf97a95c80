"""A key's values take turns, and with `ordered` each keeps its order."""

import json

import pytest

from tests.engine.jobs import TARGET as PLAIN
from tests.engine.jobs import move_clock, release, starts
from tests.engine.keyed import TARGET
from tests.support.waiting import eventually
from workqueue import InvalidInput


def task(task_type, **payload):
    return {"type": task_type, "payload": payload}


def started(project, field="n"):
    return [start["payload"].get(field) for start in starts(project)]


def is_sorted(server, waiting):
    return server.client.zcard("{task_queue}:parked:default") == waiting


@pytest.mark.parametrize("task_type", ["report", "export"])
def test_the_next_free_thread_goes_to_a_tenant_behind_a_backlog(project, wq, server, task_type):
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    wq.enqueue(task_type, {"tenant": "big", "until": "go"})
    eventually(lambda: starts(project))
    wq.enqueue_many([task(task_type, tenant="big", until="never")] * 5000)
    small = wq.enqueue(task_type, {"tenant": "small"})
    eventually(lambda: is_sorted(server, 5001))
    move_clock(server, 1)

    release(project)

    small.result(10)
    assert started(project, "tenant")[:2] == ["big", "small"]


def test_values_take_turns_with_each_other_and_with_tasks_that_have_no_key(project, wq):
    wq.enqueue_many([task("job", tenant="-")] * 3)
    wq.enqueue_many(task("report", tenant=tenant, n=n) for tenant in "abc" for n in range(3))
    wq.enqueue_many([task("job", tenant="-")] * 3)

    assert project.run("worker", TARGET, "--burst", WORKQUEUE_CONCURRENCY=1).returncode == 0

    order = "".join(started(project, "tenant"))
    assert order.replace("-", "") == "abcabcabc"
    assert order[:12].count("-") == 6
    assert "--" not in order
    assert [n for n in started(project) if n is not None] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_one_value_may_have_every_thread(project, wq):
    wq.enqueue_many([task("report", tenant=1, until="go")] * 5)
    project.worker(TARGET)

    eventually(lambda: len(starts(project)) == 3)
    assert wq.admin.queue_stats()[2].held_back == 0


def test_many_values_that_a_worker_cannot_run_do_not_hide_its_own(project, wq, server):
    wq.admin.limits.put("job", {"key": "tenant"})
    project.worker(TARGET, "--queues", "low")
    wq.enqueue_many(task("report", tenant=n) for n in range(5000))
    project.worker(PLAIN)

    assert wq.enqueue("job", {"tenant": 1}).result(10)
    assert is_sorted(server, 5000)


def test_a_limit_with_no_key_lets_no_task_jump_the_queue(project, wq):
    wq.enqueue_many(task(name, n=n) for n, name in enumerate(["job", "job", "job", "free"]))
    wq.admin.limits.put("free", {"max_running": 5})

    project.run("worker", PLAIN, "--burst", WORKQUEUE_CONCURRENCY=1)

    assert started(project) == [0, 1, 2, 3]


def test_a_retry_keeps_its_turn_and_a_final_failure_gives_it_up(project, wq):
    fails = {1: 2, 3: 3}
    handles = wq.enqueue_many(task("ship", order=7, n=n, fail=fails.get(n, 0)) for n in range(5))
    for _ in range(2):
        project.worker(TARGET)

    handles[-1].result(20)
    assert started(project) == [0, 1, 1, 1, 2, 3, 3, 3, 4]


def test_one_order_holds_however_tasks_were_enqueued_and_across_types(project, wq, server):
    http = project.producer().http
    for n in range(0, 30, 3):
        server.client.rpush("task_queue", json.dumps(task("ship", order=7, n=n)))
        http.post("/enqueue", json=task("bill", order="7", n=n + 1))
        wq.enqueue("job", {"n": None})
        last = wq.enqueue("ship", {"order": 7, "n": n + 2})
    project.worker(TARGET)

    last.result(20)
    assert [n for n in started(project) if n is not None] == list(range(30))


def test_tasks_that_were_put_aside_before_the_type_had_a_worker_keep_their_order(project, wq):
    project.write(
        "other.py", "import workqueue\nwq = workqueue.WorkQueue()\nwq.task(name='x')(lambda: 1)"
    )
    (project.folder / "worker.py").unlink()  # its process_task would take every type
    other = project.worker("other:wq")
    wq.enqueue_many(task(name, order=7, n=n) for n, name in enumerate(["bill", "ship"] * 600))
    wq.enqueue("x").result(10)
    other.stop()
    wq.enqueue("bill", {"order": 7, "n": 1200})

    project.worker(TARGET)

    project.wait_for_lines(20, "starts.txt")
    assert started(project)[:20] == list(range(20))


@pytest.mark.slow
def test_a_crash_keeps_the_turn_a_cancel_passes_it_on_and_a_manual_retry_goes_last(project, wq):
    first, second, third = wq.enqueue_many(task("ship", order=7, n=n, until="go") for n in range(3))
    worker = project.worker(TARGET)
    eventually(lambda: starts(project))
    assert first.id in second.get().waiting_for
    worker.kill()
    project.worker(TARGET)
    eventually(lambda: started(project) == [0, 0])

    first.cancel()
    eventually(lambda: started(project) == [0, 0, 1])
    wq.admin.retry(first.id)
    release(project)

    first.result(10)
    assert (started(project), third.get().state) == ([0, 0, 1, 2, 0], "completed")


def test_a_thread_that_runs_past_its_time_out_keeps_the_turn_for_longer_than_a_lease(project, wq):
    project.worker(TARGET, WORKQUEUE_LEASE=1)
    slow = wq.enqueue("bill", {"order": 7, "sleep": 2.5}, timeout=0.1)

    wq.enqueue("bill", {"order": 7}).result(20)

    assert slow.get().state == "failed"
    assert starts(project)[1]["at"] > starts(project, slow, "ends.txt")[0]["at"]


def test_canceling_all_starts_none_of_those_behind_a_backoff(project, wq):
    project.worker(TARGET)
    wq.enqueue_many({**task("ship", order=n % 5, fail=1), "backoff": 100} for n in range(20))
    eventually(lambda: project.count("retry") == 5)

    assert wq.admin.apply_to_matching("cancel") == 20
    assert len(starts(project)) == 5


def test_an_order_holds_across_a_deploy_that_renames_its_limit(project, wq, server):
    app = "from tests.engine.keyed import handler, wq\nhandler('pack', key='order', ordered=True%s)"
    project.write("old.py", app % "")
    project.write("new.py", app % ", limit='parcels'")
    old = project.worker("old:wq")
    for order in ("with others", "alone"):
        first = wq.enqueue("pack", {"order": order, "n": 0, "fail": 1}, backoff=100)
        project.wait_for_state(first, "retry")
    wq.enqueue("pack", {"order": "with others", "n": 1})
    eventually(lambda: is_sorted(server, 1))
    old.stop()
    wq.enqueue_many(task("pack", order=order, n=2) for order in ("with others", "alone"))

    project.worker("new:wq")
    wq.enqueue("job", delay=0.3).result(10)
    assert started(project) == [0, 0, None]
    move_clock(server, 200)

    eventually(lambda: project.count("completed") == 6)
    payloads = [start["payload"] for start in starts(project)[3:]]
    assert [each["n"] for each in payloads if each["order"] == "with others"] == [0, 1, 2]
    assert [each["n"] for each in payloads if each["order"] == "alone"] == [0, 2]


def test_waiting_tasks_follow_a_deploy_that_changes_their_key(project, wq, server):
    app = "from tests.engine.keyed import handler, wq\nhandler('pack', key=%r, max_running=1)"
    project.write("old.py", app % "order")
    project.write("new.py", app % "tenant")
    wq.admin.pause("default")
    wq.enqueue_many(task("pack", order=1, tenant=tenant, until="go") for tenant in "aab")
    old = project.worker("old:wq")
    eventually(lambda: is_sorted(server, 3))
    old.stop()

    project.worker("new:wq")
    wq.admin.resume("default")

    eventually(lambda: sorted(started(project, "tenant")) == ["a", "b"])
    release(project)
    eventually(lambda: project.count("completed") == 3)


def test_an_operator_cannot_take_an_order_away(project, wq):
    project.worker(TARGET)

    with pytest.raises(InvalidInput, match="ordered by order"):
        wq.admin.limits.put("orders", {"max_running": 5})
    limit = wq.admin.limits.put("orders", {"rate_limit": "100/10s"})
    with pytest.raises(InvalidInput, match="ordered by order"):
        wq.admin.limits.put("orders", {"max_running": 5})

    assert (limit.ordered, limit.key) == (True, "order")
    with pytest.raises(InvalidInput, match="debounce cannot be used for a type that is ordered"):
        wq.enqueue("bill", {"order": 1}, unique="a", debounce=1)


def test_a_listing_has_each_task_once_while_they_are_being_sorted(project, wq, server):
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    wq.enqueue("job", {"until": "go"})
    eventually(lambda: starts(project))
    handles = wq.enqueue_many([task("job"), task("report", tenant=1), task("nobody")] * 700)

    for _ in range(2):
        listed = [each.id for each in wq.admin.iter_tasks(state="pending")]
        assert listed == [handle.id for handle in handles]
        eventually(lambda: is_sorted(server, 700))
    assert project.count("pending") == 2100
