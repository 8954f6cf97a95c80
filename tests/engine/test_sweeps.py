"""Actions on all tasks that match, while workers run."""

import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually
from workqueue.admin import TaskFilter

MIXED = """
    import time
    from workqueue import WorkQueue

    wq = WorkQueue()

    @wq.task
    def instant():
        pass

    @wq.task
    def slow():
        with open("slow.txt", "a") as file:
            file.write("started\\n")
        time.sleep(0.2)
"""


def select(wq, action, **filters):
    return wq.admin.sweeps.select(action, TaskFilter.parse(filters))


@pytest.mark.slow
@pytest.mark.parametrize("action", ["cancel", "delete"])
@pytest.mark.parametrize("state", ["pending", "waiting", None])
def test_none_starts_afterwards_though_workers_claim_ahead(project, wq, action, state):
    project.write("mixed.py", MIXED)
    for _ in range(2):
        project.worker("mixed:wq")

    for _ in range(5):
        before = len(project.lines("slow.txt"))
        wq.enqueue_many([{"type": "instant"}] * 600 + [{"type": "slow"}, {"type": "instant"}] * 600)
        project.wait_for_lines(before + 1, "slow.txt")

        count = wq.admin.apply_to_matching(action, type="slow", state=state)
        noted = len(project.lines("slow.txt"))

        eventually(lambda: not project.count("pending") + project.count("active"))
        started = len(project.lines("slow.txt"))
        assert started <= noted + 6  # each thread may have started one, and not yet noted it
        not_started = 600 - (started - before)
        assert count == not_started if state else count >= not_started
    assert not wq.admin.tasks(type="instant", state="canceled").tasks


def test_active_means_running_though_a_worker_claims_ahead(project, wq):
    project.write("mixed.py", MIXED)
    wq.enqueue_many(([{"type": "instant"}] * 400 + [{"type": "slow"}] * 3) * 4)
    project.worker("mixed:wq", wait=False)
    most = 0

    def is_drained():
        nonlocal most
        running = sum(len(worker.running) for worker in wq.admin.workers())
        most = max(most, running, project.count("active"))
        return project.count("completed") == 403 * 4

    eventually(is_drained)
    assert most == 3


def test_a_sweep_of_waiting_tasks_leaves_the_running_ones_alone(project, wq):
    project.worker(TARGET)
    tasks = wq.enqueue_many([{"type": "job", "payload": {"until": "go"}}] * 5)
    eventually(lambda: len(starts(project)) == 3)
    wq.enqueue("job", delay=99)
    wq.enqueue("job", depends_on=tasks[:1])

    assert select(wq, "cancel", state="waiting").counts == {
        "blocked": 1,
        "scheduled": 1,
        "pending": 2,
    }
    assert wq.admin.apply_to_matching("cancel", state="waiting") == 4

    release(project)
    eventually(lambda: project.count("completed") == 3)


def test_an_answer_reaches_only_the_tasks_that_matched_when_asked(project, wq):
    project.worker(TARGET)
    failing = {"type": "job", "payload": {"fail": 1}}
    replaced, retried, _ = wq.enqueue_many([failing | {"id": "reused"}, failing, failing])
    eventually(lambda: project.count("failed") == 3)
    question = select(wq, "delete", state="failed")

    wq.admin.delete(replaced.id)
    wq.admin.retry(retried.id)
    retried.result(20)
    wq.enqueue_many([failing | {"id": "reused"}] + [failing] * 40)
    eventually(lambda: project.count("failed") == 42)

    assert (question.total, wq.admin.sweeps.apply(question)) == (3, 1)
    assert (project.count("failed"), retried.get().state) == (41, "completed")


def test_a_task_that_goes_from_one_kind_of_waiting_to_another_is_still_canceled(project, wq):
    task = wq.enqueue("job", {"fail": 9}, retries=1, backoff=99)
    question = select(wq, "cancel", state="pending")
    project.worker(TARGET)
    project.wait_for_state(task, "retry")

    assert wq.admin.sweeps.apply(question) == 1
    assert task.get().error == "canceled while it was waiting to run again"


def test_the_question_counts_every_task_that_would_go_down_too(project, wq):
    root = wq.enqueue("root")
    wide = wq.enqueue_many([{"type": "job", "depends_on": [root.id]}] * 2500)
    wq.enqueue("job", depends_on=wide[:2])
    wq.enqueue("root", depends_on=wide[:1])
    wq.enqueue("job", depends_on=[root], allow_failure=True)

    question = select(wq, "cancel", type="root")

    assert (question.total, question.effects.dependents) == (2, 2501)
    assert wq.admin.sweeps.apply(question) == 2
    assert project.count("canceled") == 2503


@pytest.mark.parametrize(
    ("queue", "key"), [("default", "task_queue"), ("low", "{task_queue}:queue:low")]
)
def test_bare_tasks_in_a_paused_queue_are_listed_found_and_canceled(
    project, wq, server, queue, key
):
    def push(count):
        entries = (f'{{"type": "bare", "payload": {{"n": "no.{n}"}}}}' for n in range(count))
        server.client.rpush(key, *entries)

    wq.admin.pause(queue)
    push(30)
    assert [task.payload["n"] for task in wq.admin.tasks().tasks] == [f"no.{n}" for n in range(30)]
    push(1200)
    assert len(wq.admin.tasks(q='"no.1100"').tasks) == 1
    push(30)
    assert wq.admin.apply_to_matching("cancel", queue=queue) == project.count("canceled") == 1260
