"""Tasks under several limits, one value's own figures, pauses, and the count of those held back."""

import json
from collections import Counter

import pytest

from tests.engine.jobs import release, starts
from tests.engine.keyed import TARGET
from tests.engine.test_keys import started, task
from tests.support.waiting import eventually
from workqueue import Conflict, InvalidInput
from workqueue.errors import NotFound


def counts(wq):
    queue = wq.admin.queue_stats()[2]
    return queue.active, queue.ready, queue.held_back


def test_a_task_needs_room_under_each_of_its_limits(project, wq, server):
    wq.enqueue_many(task("sync", tenant=tenant, until="go") for tenant in "aaabbbccc")
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=9)

    eventually(lambda: counts(wq) == (2, 0, 7) and len(starts(project)) == 2)
    assert sorted(started(project, "tenant")) == ["a", "b"]
    reason = "the limit vendor: it allows 2 at once, and opens when a run ends"
    assert wq.admin.tasks(state="pending").tasks[-1].waiting_for == reason
    wq.admin.limits.put("vendor", {"max_running": 5})
    eventually(lambda: counts(wq) == (3, 0, 6))
    release(project)
    eventually(lambda: project.count("completed") == 9)
    assert server.client.keys("*:sleepers:*") + server.client.keys("*:ring:*") == []


def test_a_type_that_waits_for_another_limit_or_pool_holds_up_none_that_shares_its_key(project, wq):
    project.write(
        "shared.py",
        """
        from tests.engine.keyed import Limit, handler, wq
        tenant = Limit("tenant", key="tenant", max_running=9)
        handler("sms", limit=[tenant, Limit("carrier", rate_limit="1/h")])
        handler("mail", limit=[tenant])

        @wq.task(limit="tenant")
        async def push(tenant: int): pass
        """,
    )
    project.worker("shared:wq")
    wq.enqueue_many([task("sms", tenant=1)] * 2)
    wq.enqueue("mail", {"tenant": 1}).result(10)

    wq.enqueue_many([task("mail", tenant=1, until="go")] * 5)
    wq.enqueue("push", {"tenant": 1}).result(10)

    eventually(lambda: counts(wq) == (3, 2, 1))


def test_many_values_can_wait_for_one_value_of_another_key(project, wq):
    project.write(
        "regions.py",
        """
        from workqueue import Limit, WorkQueue
        wq = WorkQueue()

        @wq.task(key="tenant", limit=Limit("region", key="region", max_running=1))
        def move(tenant: int, region: str): pass
        """,
    )
    wq.enqueue_many(task("move", tenant=n, region="eu") for n in range(200))
    project.worker("regions:wq")

    eventually(lambda: project.count("completed") == 200, 25)


def test_the_command_changes_only_those_of_a_values_figures_that_it_is_given(project, wq):
    def figures_after(*flags):
        assert project.run("limit", "export", "--value", "acme", *flags).returncode == 0
        (own,) = wq.admin.limits.get("export").values
        return own.rate_limit, own.max_running

    wq.admin.limits.put("export", {"key": "tenant", "rate_limit": "1/s"})

    assert figures_after("--max-running", 4) == (None, 4)
    assert figures_after("--rate-limit", "9/s") == ("9/s", 4)
    assert figures_after("--max-running", "") == ("9/s", None)


@pytest.mark.slow
def test_one_value_gets_its_own_figures_by_every_way_in(project, wq):
    http = project.producer().http
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=20)
    wq.enqueue_many(task("export", tenant=t, until="go") for t in ("a/b", 7, "c", "d") * 5)

    wq.admin.limits.put("export", {"max_running": 2}, value=7)
    reply = http.put("/api/v1/limits/export", params={"value": "a/b"}, json={"max_running": 3})
    shown = project.run("limit", "export", "--value", "c", "--max-running", 4).stdout

    eventually(lambda: Counter(started(project, "tenant")) == {"a/b": 3, 7: 2, "c": 4, "d": 1})
    assert [own["value"] for own in reply.json()["values"]] == ["7", "a/b"]
    assert (reply.json()["max_running"], "tenant=c" in shown) == (1, True)
    assert http.delete("/api/v1/limits/export?value=7").status_code == 204
    assert http.delete("/api/v1/limits/export?value=7").status_code == 404
    assert project.run("limit", "export", "--value", "c", "--delete").returncode == 0
    (limit,) = (
        each
        for each in json.loads(project.run("limits", "--json").stdout)["limits"]
        if each["name"] == "export"
    )
    assert limit["values"] == [{"value": "a/b", "rate_limit": None, "max_running": 3}]
    assert project.run("limit", "export", "--rate-limit", "9/d").returncode == 0
    changed = wq.admin.limits.get("export")
    assert (changed.rate_limit, changed.max_running, changed.key) == ("9/d", 1, "tenant")
    assert "a/b" in http.get("/ui/limits").text
    assert http.put("/api/v1/limits/export?value=", json={"max_running": 9}).status_code == 400


def test_figures_that_would_do_nothing_are_refused(project, wq):
    project.worker(TARGET)
    put, figures = wq.admin.limits.put, {"max_running": 5}

    with pytest.raises(InvalidInput, match="name the limit export, with the value 'acme'"):
        put("export:acme", figures)
    with pytest.raises(InvalidInput, match="vendor has no key"):
        put("vendor", figures, value="acme")
    with pytest.raises(NotFound):
        put("exprot", figures, value="acme")
    with pytest.raises(InvalidInput, match="key and ordered are for all"):
        put("export", {**figures, "key": "other"}, value="acme")
    assert [limit.name for limit in wq.admin.limits.all() if limit.source == "api"] == []
    assert wq.admin.limits.get("call").name == "vendor"
    with pytest.raises(Conflict, match="declared in a worker's code"):
        wq.admin.limits.delete("sync")


def test_a_pause_holds_back_every_type_under_the_limit_on_every_worker(project, wq):
    for _ in range(2):
        project.worker(TARGET)
    refused = wq.enqueue("call", {"pause": 3600})
    project.wait_for_state(refused, "retry")

    held = wq.enqueue_many([task("call"), task("sync", tenant=1)] * 5)
    wq.enqueue("report", {"tenant": 1}).result(10)

    eventually(lambda: counts(wq) == (0, 0, 10))
    assert len(starts(project)) == 2
    assert held[0].get().waiting_for.startswith("the limit vendor, paused until 20")
    assert "vendor is paused until" in project.run("limits").stdout
    wq.admin.limits.delete("vendor")
    eventually(lambda: project.count("completed") == 11)
    assert wq.admin.limits.get("vendor").paused_until is None


@pytest.mark.slow
def test_what_a_cap_or_a_pause_holds_back_asks_for_no_more_workers(project, wq):
    http = project.producer().http
    project.worker(TARGET)
    wq.enqueue_many(task("export", tenant=n % 3, until="go") for n in range(200))
    eventually(lambda: counts(wq) == (3, 0, 197))

    wq.enqueue_many([task("job"), task("export", tenant="new"), task("report", tenant=1)] * 2)
    eventually(lambda: counts(wq) == (3, 5, 198))

    metrics = http.get("/metrics/prometheus").text
    assert 'workqueue_tasks_ready{queue="default"} 5.0' in metrics
    assert 'workqueue_tasks_held_back{queue="default"} 198.0' in metrics
    assert "198 pending tasks held back in default" in project.run("stats").stdout
    wq.admin.pause("default")
    assert counts(wq) == (3, 0, 203)


def test_a_rule_does_not_outlive_the_worker_that_brought_it(project, wq, server):
    project.worker(TARGET)
    project.write(
        "canary.py",
        "import workqueue\nwq = workqueue.WorkQueue()\nwq.task(name='report', expires=1)(lambda:1)",
    )
    before = server.client.hget("{task_queue}:rules", "report")

    canary = project.worker("canary:wq")
    assert server.client.hget("{task_queue}:rules", "report") != before
    canary.stop()

    eventually(lambda: server.client.hget("{task_queue}:rules", "report") == before)
