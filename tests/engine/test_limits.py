import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually

LIMITED_APP = """
from tests.engine.jobs import process_task, wq

@wq.task(limit="vendor", max_running=1)
def charge(**payload):
    process_task("charge", payload)

@wq.task(limit="vendor")
def refund(**payload):
    process_task("refund", payload)

@wq.task(rate_limit="1/h", key="tenant")
def export(tenant: int):
    process_task("export", {})
"""


def most_at_once(project):
    changes = [(start["at"], 1) for start in starts(project)]
    changes += [(end["at"], -1) for end in starts(project, name="ends.txt")]
    running = most = 0
    for _, change in sorted(changes):
        running += change
        most = max(most, running)
    return most


@pytest.mark.slow
def test_a_rate_holds_in_every_window_when_four_workers_are_flooded(project, wq):
    wq.admin.limits.put("job", {"rate_limit": "10/s"})
    for _ in range(4):
        project.worker(TARGET)
    wq.enqueue("job").result(10)
    wq.enqueue("other", delay=2).result(10)

    handles = wq.enqueue_many([{"type": "job"}] * 45)
    for handle in handles:
        handle.result(30)

    times = sorted(start["at"] for start in starts(project) if start["type"] == "job")
    gaps = [later - earlier for earlier, later in zip(times, times[10:], strict=False)]
    # A handler reads the clock a moment after it starts, and later still on a busy machine.
    assert (len(times), min(gaps) > 0.95) == (46, True)
    assert {handle.get().retries for handle in handles} == {0}


def test_types_that_share_a_limit_run_one_at_a_time_in_order_across_workers(project, wq):
    project.write("limited.py", LIMITED_APP)
    for _ in range(3):
        project.worker("limited:wq")
    kinds = ["charge", "refund"] * 15

    wq.enqueue_many(
        {"type": kind, "payload": {"n": n, "sleep": 0.01}, "id": f"id{99 - n}"}
        for n, kind in enumerate(kinds)
    )

    eventually(lambda: project.count("completed") == 30)
    assert [start["payload"]["n"] for start in starts(project)] == list(range(30))
    assert most_at_once(project) == 1
    shared = wq.admin.limits.get("refund")
    assert (shared.name, shared.types, shared.source) == ("vendor", ["charge", "refund"], "code")


def test_one_tenants_backlog_holds_up_neither_another_tenant_nor_another_type(project, wq):
    project.write("limited.py", LIMITED_APP)
    project.worker("limited:wq")
    tenant = 2**63
    backlog = wq.enqueue_many([{"type": "export", "payload": {"tenant": tenant}}] * 2000)

    wq.enqueue("export", {"tenant": tenant + 1}).result(20)
    wq.enqueue("job").result(10)

    eventually(lambda: project.count("active") == 0)
    assert project.count("pending") == 1999
    reason = f'the limit export for tenant "{2**63}": it allows 1/h, and opens at 20'
    assert backlog[-1].get().waiting_for.startswith(reason)


def test_a_limited_backlog_that_could_fill_every_thread_leaves_room_for_others(project, wq):
    wq.admin.limits.put("job", {"max_running": 1})
    project.worker(TARGET)
    last = wq.enqueue_many([{"type": "job", "payload": {"sleep": 0.1}}] * 2000)[-1]
    eventually(lambda: "the limit job:" in str(last.get().waiting_for))
    wq.admin.limits.put("job", {"max_running": 3})
    eventually(lambda: project.count("active") == 3)

    wq.enqueue("other").result(20)

    assert project.count("pending") > 1000


def test_held_back_tasks_cost_redis_nothing_while_they_wait(project, wq, proxy):
    wq.admin.limits.put("job", {"max_running": 1})
    project.worker(TARGET, REDIS_URL=proxy.url)
    last = wq.enqueue_many([{"type": "job", "payload": {"until": "go"}}] * 1000)[-1]
    eventually(lambda: "the limit job:" in str(last.get().waiting_for))

    before = proxy.requests
    wq.enqueue("nothing", delay=2).result(10)

    assert proxy.requests - before < 40


def test_an_operator_can_raise_and_remove_a_limit_while_it_holds_tasks_back(project, wq):
    project.write("limited.py", LIMITED_APP)
    project.worker("limited:wq")
    wq.enqueue_many([{"type": "export", "payload": {"tenant": 1}}] * 10)
    eventually(lambda: project.count("completed") == 1)

    wq.admin.limits.put("export", {"rate_limit": "4/h", "key": "tenant"})
    eventually(lambda: project.count("completed") == 4)
    wq.admin.limits.delete("export")
    assert wq.admin.limits.get("export").rate_limit == "1/h"
    wq.enqueue("job").result(10)
    assert project.count("pending") == 6

    wq.admin.limits.put("export", {"max_running": 2})
    eventually(lambda: project.count("pending") == 0)


def test_a_crashed_workers_slots_come_back_with_its_tasks(project, wq, server):
    wq.admin.limits.put("job", {"max_running": 2})
    worker = project.worker(TARGET)
    wq.enqueue_many({"type": "job", "payload": {"until": "go", "n": n}} for n in range(6))
    eventually(lambda: len(starts(project)) == 2)
    worker.kill()
    project.worker(TARGET)

    eventually(lambda: len(starts(project)) == 4)
    assert sorted(start["payload"]["n"] for start in starts(project)) == [0, 0, 1, 1]
    release(project)
    eventually(lambda: project.count("completed") == 6)
    assert server.client.keys("*lane*") + server.client.keys("*running") == []


def test_any_json_value_can_be_a_key(project, wq):
    wq.admin.limits.put("job", {"max_running": 1, "key": "tenant"})
    values = ["a", 1, 1.5, 10**400, [10**400], {"a": [None]}, [], None, True, False, "\0 é"]
    handles = wq.enqueue_many({"type": "job", "payload": {"tenant": value}} for value in values)
    project.worker(TARGET)

    assert [handle.result(10)["payload"]["tenant"] for handle in handles] == values
