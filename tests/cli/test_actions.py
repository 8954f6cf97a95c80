"""`cancel`, `retry`, `delete`, `pause` and `resume`."""

import pytest


def states(wq):
    return {task.id: task.state for task in wq.admin.tasks().tasks}


def test_each_verb_by_id(cli, wq):
    wq.enqueue("a", id="x")

    assert cli("cancel", "x").stdout == "Canceled x\n"
    assert states(wq) == {"x": "canceled"}
    assert "ended already" in cli.error("cancel", "x", code=4)
    assert cli.json("retry", "x") == {"count": 1}
    assert states(wq) == {"x": "pending"}
    assert cli("delete", "x").stdout == "Deleted x\n"
    assert "no task has the id 'x'" in cli.error("retry", "x", code=3)


def test_an_unknown_id_does_not_hold_up_the_others(cli, wq):
    wq.enqueue("a", id="x")

    assert cli("cancel", "nobody", "x\r", code=3).stdout == "Canceled x\n"
    assert states(wq) == {"x": "canceled"}


def test_a_running_task_is_told_to_stop_and_cannot_be_deleted(cli, project, wq):
    project.add_branch("slow", "time.sleep(100)")
    worker = project.worker()
    project.wait_for_state(wq.enqueue("slow", id="x"), "active")

    assert "slow x\n" in cli("workers").stdout
    assert [each["pid"] for each in cli.json("workers")["workers"]] == [worker.pid]
    assert "cancel it first" in cli.error("delete", "x", code=4)
    assert cli("cancel", "x").stdout == "Told x to stop\n"
    project.wait_for_state("x", "canceled")


def test_failures_are_found_and_replayed_once_mended(cli, project, wq, drain):
    for task_id, task_type in {"a1": "alpha", "a2": "alpha", "b": "beta", "c": "gamma"}.items():
        wq.enqueue(task_type, id=task_id)
    drain()
    assert "unsupported task type: alpha" in cli("failures").stdout.splitlines()[1]
    groups = {group["type"]: group["id"] for group in cli.json("failures")["groups"]}
    project.add_branch("alpha", "pass")

    retried = cli("retry", "--failed", "--type", "alpha", stdin="y\n")
    assert "(2 failed)" in retried.stderr
    assert retried.stdout.endswith("Retried 2 tasks\n")
    assert cli.json("delete", "--group", groups["beta"], "--yes") == {"count": 1}
    drain()
    assert states(wq) == {"a1": "completed", "a2": "completed", "c": "failed"}


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_without_a_yes_nothing_changes(cli, wq, answer):
    wq.enqueue("a", id="now")
    wq.enqueue("a", id="later", delay=1000)

    asked = cli("delete", "--all", stdin=answer, code=1).stderr

    assert "Delete the matching tasks (1 scheduled, 1 pending)?" in asked
    assert "--yes" in asked
    assert states(wq) == {"now": "pending", "later": "scheduled"}


def test_filters_narrow_each_other(cli, project, wq):
    wq.enqueue_many(
        {"type": task_type, "queue": queue, "payload": {"to": name}}
        for task_type in "ab"
        for queue in ("low", "high")
        for name in ["Alice", "Bob"] * 600
    )

    narrow = ("--type", "a", "--queue", "low", "--search", "ALICE", "--state", "Pending")
    assert cli.json("cancel", *narrow, "--yes") == {"count": 600}
    assert cli("cancel", *narrow).stdout == "Canceled 0 tasks\n"
    assert (project.count("pending"), project.count("canceled")) == (4200, 600)


def test_an_unclear_selection_is_refused(cli, wq):
    wq.enqueue("a", id="x")

    for selection in (
        [],
        ["x", "--failed"],
        ["--search", ""],
        ["--queue", ""],
        ["--group", ""],
        ["--state", ""],
        ["--state", "active"],
        ["--state", "pending", "--failed"],
    ):
        cli("delete", *selection, "--yes", code=2)
    assert cli.json("delete", "--type", "", "--yes") == {"count": 0}
    assert states(wq) == {"x": "pending"}


def test_a_paused_queue_waits_until_it_is_resumed(cli, project, wq):
    held = wq.enqueue("generate_pdf", queue="critical")
    assert cli("pause", "critical").stdout == "Paused critical, with 1 pending task\n"
    project.worker()
    wq.enqueue("generate_pdf", queue="low").result(20)

    assert held.get().state == "pending"
    assert "critical (paused)" in cli("stats").stdout
    assert cli.json("resume", "critical")["queues"][0]["paused"] is False
    project.wait_for_state(held, "completed")


def test_a_mistyped_queue_is_pointed_out(cli, wq):
    assert "spelled right" in cli("pause", "defualt").stderr
    cli("pause", "default", "not a name", code=2)
    assert [queue.name for queue in wq.admin.queue_stats() if queue.paused] == ["defualt"]
