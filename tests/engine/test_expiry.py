import pytest

from tests.engine.jobs import move_clock, release, starts
from tests.engine.keyed import TARGET
from tests.support.waiting import eventually


def test_a_task_expires_on_time_in_a_paused_queue_and_a_manual_retry_runs_it(project, wq, server):
    http = project.producer().http
    project.worker(TARGET)
    wq.admin.pause("default")
    by_task, by_decorator = wq.enqueue("job", expires=0.5), wq.enqueue("fresh")
    dependent = wq.enqueue("job", depends_on=[by_task])
    assert by_task.get().expires_at > by_task.get().created_at

    for handle in (by_task, by_decorator):
        ended = project.wait_for_state(handle, "canceled")
        assert ended.error == "expired before it could start"
        assert (ended.ended_at - ended.created_at).total_seconds() >= 0.5
    project.wait_for_state(dependent, "canceled")
    metrics = http.get("/metrics/prometheus").text
    assert 'ended_total{queue="default",state="expired"} 2.0' in metrics
    assert 'ended_total{queue="default",state="failed"} 0.0' in metrics
    assert (starts(project), server.client.llen("task_queue")) == ([], 0)

    for handle in (by_task, by_decorator):
        wq.admin.retry(handle.id)
    move_clock(server, 60)
    wq.admin.resume("default")
    assert by_task.result(10)
    assert by_decorator.result(10)


def test_a_task_expires_while_every_thread_is_busy(project, wq):
    project.worker(TARGET, WORKQUEUE_CONCURRENCY=1)
    wq.enqueue("job", {"until": "go"})

    for handle in (wq.enqueue("job", expires=0.2), wq.enqueue("fresh")):
        project.wait_for_state(handle, "canceled")
    assert len(starts(project)) == 1


def test_work_that_went_stale_while_no_worker_ran_does_not_start(project, wq, server):
    stale = [wq.enqueue("fresh"), wq.enqueue("fresh", delay=5), wq.enqueue("job", expires=9)]
    own_value = wq.enqueue("fresh", expires=600)
    move_clock(server, 60)

    project.run("worker", TARGET, "--burst")

    assert [handle.get().state for handle in stale] == ["canceled"] * 3
    assert [start["id"] for start in starts(project)] == [own_value.id]


@pytest.mark.slow
def test_a_hand_back_and_a_recovery_run_on_past_the_deadline(project, wq, server):
    first = project.worker(TARGET, WORKQUEUE_GRACE=0)
    handle = wq.enqueue("job", {"until": "go"}, expires=30)
    eventually(lambda: len(starts(project)) == 1)
    move_clock(server, 31)
    first.stop()
    second = project.worker(TARGET)
    eventually(lambda: len(starts(project)) == 2)
    second.kill()

    project.worker(TARGET)
    release(project)

    assert handle.result(30)
