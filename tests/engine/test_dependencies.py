import pytest

from tests.engine.jobs import TARGET, move_clock, starts
from tests.support.waiting import eventually
from workqueue import Conflict, InvalidInput


def numbers(result):
    return [parent["payload"]["n"] for parent in result["parents"]]


def test_a_fan_in_gets_its_parents_results_in_order(project, wq):
    parents = wq.enqueue_many({"type": "job", "payload": {"n": n}} for n in range(1500))
    child = wq.enqueue("job", depends_on=[*reversed(parents), parents[7]])
    assert child.get().waiting_for == "1,501 of the tasks that it depends on to complete"
    project.worker(TARGET)

    assert numbers(child.result(60)) == [*range(1499, -1, -1), 7]
    assert starts(project)[-1]["id"] == child.id


def test_one_batch_carries_a_whole_graph_in_any_order(project, wq):
    project.worker(TARGET)
    graph = {"end": ["left", "right"], "left": ["start"], "right": ["start"], "start": []}

    handles = wq.enqueue_many(
        {"type": "job", "id": name, "depends_on": parents, "payload": {"n": name}}
        for name, parents in graph.items()
    )

    assert [handle.id for handle in handles] == list(graph)
    assert numbers(handles[0].result(10)) == ["left", "right"]


def test_a_cycle_or_an_unknown_id_is_refused_by_name_and_nothing_is_queued(project, wq):
    def task(name, parent):
        return {"type": "job", "id": name, "depends_on": [parent]}

    with pytest.raises(InvalidInput, match=r"cycle: (a -> b -> a|b -> a -> b)"):
        wq.enqueue_many([{"type": "job"}, task("a", "b"), task("b", "a")])
    with pytest.raises(InvalidInput, match=r"tasks\[1\].*'ghost'"):
        wq.enqueue_many([{"type": "job"}, task("a", "ghost")])
    with pytest.raises(InvalidInput, match="'me'"):
        wq.enqueue("job", id="me", depends_on=["me"])
    assert wq.admin.tasks().tasks == []


def test_a_failed_parent_blocks_its_dependents_until_it_is_retried(project, wq):
    project.worker(TARGET)
    parent = wq.enqueue("job", {"fail": 1, "n": 1})
    child = wq.enqueue("job", depends_on=[parent])
    assert project.wait_for_state(parent, "failed").dependents == [child.id]
    assert f"{parent.id}, which has failed" in child.get().waiting_for

    wq.admin.retry(parent.id)

    assert numbers(child.result(10)) == [1]


@pytest.mark.parametrize(("action", "fate"), [("cancel", "canceled"), ("delete", "deleted")])
def test_dependents_are_canceled_with_the_reason_all_the_way_down(project, wq, action, fate):
    chain = [{"type": "job", "id": f"t{n}", "depends_on": [f"t{n - 1}"]} for n in range(1, 1200)]
    fan = [{"type": "job", "depends_on": ["t0"]}] * 1200
    wq.enqueue_many([{"type": "job", "id": "t0"}, *chain, *fan])

    wq.admin.apply(action, "t0")

    assert project.count("blocked") == 0
    assert wq.admin.get("t1").error == f"task t0, which it depends on, was {fate}"
    assert wq.admin.get("t1199").error == "task t1198, which it depends on, was canceled"


def test_a_canceled_dependent_can_be_retried_after_its_parent(project, wq):
    parent = wq.enqueue("job", {"n": 1})
    child = wq.enqueue("job", depends_on=[parent])
    parent.cancel()
    with pytest.raises(Conflict, match=f"{parent.id}, which it depends on, was canceled"):
        wq.admin.retry(child.id)
    assert wq.admin.apply_to_ids("retry", [child.id]) == 0
    assert child.get().state == "canceled"

    wq.admin.retry(parent.id)
    assert wq.admin.retry(child.id).state == "blocked"
    project.worker(TARGET)

    assert numbers(child.result(10)) == [1]


def test_results_reach_a_dependent_after_history_is_trimmed_and_the_id_reused(project, wq, server):
    project.worker(TARGET)
    early = wq.enqueue("job", {"n": "early"}, id="early")
    late = wq.enqueue("job", {"n": "late"}, delay=10 * 24 * 3600)
    child = wq.enqueue("job", depends_on=[early, late])
    early.result(10)
    move_clock(server, 2 * 24 * 3600)
    eventually(lambda: project.count("completed") == 0)
    wq.enqueue("job", {"n": "impostor"}, id="early").result(10)

    wq.admin.retry(late.id)

    assert numbers(child.result(10)) == ["early", "late"]
    eventually(lambda: server.client.keys("*pin*") + server.client.keys("*parents*") == [])


def test_a_dependent_still_waits_for_its_own_time(project, wq):
    project.worker(TARGET)
    child = wq.enqueue("job", depends_on=[wq.enqueue("job")], delay=3600)

    assert project.wait_for_state(child, "scheduled").waiting_for.startswith("its time")
