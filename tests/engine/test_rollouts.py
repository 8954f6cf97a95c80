"""Fleets whose workers differ: in their types, and in the version of their code."""

import pytest

from tests.engine.jobs import TARGET, move_clock, starts
from tests.support.waiting import eventually
from workqueue import WorkQueue

DAY = 24 * 3600
NO_HANDLER = "a worker: no live worker on the queue default has a handler for video"


@pytest.fixture
def deploy(project):
    """Starts a worker for an application with this code in it."""
    (project.folder / "worker.py").unlink()  # whose process_task would be the fallback

    def start(code, *flags, **variables):
        name = f"app{len(list(project.folder.glob('app*.py')))}"
        project.write(f"{name}.py", f"from workqueue import WorkQueue\nwq = WorkQueue()\n{code}")
        return project.worker(f"{name}:wq", *flags, **variables)

    return start


def handler(name, arguments="", options=""):
    return f"@wq.task({options})\ndef {name}({arguments}): return 'by its handler'\n"


def is_passed_over(wq, task, other_type):
    """The task behind it has run, so the worker has looked at this one."""
    wq.enqueue(other_type).result(10)
    return (task.get().state, task.get().attempts) == ("pending", [])


@pytest.mark.parametrize("has_fallback", [False, True])
@pytest.mark.slow
def test_tasks_wait_while_their_only_worker_restarts(project, wq, deploy, has_fallback):
    project.worker(TARGET) if has_fallback else deploy(handler("nothing"))
    deploy(handler("video")).stop()
    tasks = wq.enqueue_many([{"type": "video"}] * 200)

    assert is_passed_over(wq, tasks[-1], "nothing")
    assert tasks[0].get().waiting_for == NO_HANDLER
    deploy(handler("video"))
    assert {task.result(20) for task in tasks} == {"by its handler"}


def test_a_type_that_nobody_knows_waits_for_a_fallback_and_keeps_no_burst_going(
    project, wq, deploy
):
    task = wq.enqueue("video")
    assert deploy(handler("mail"), "--burst", wait=False).exit_code() == 0
    deploy(handler("mail"))
    assert task.get().waiting_for == NO_HANDLER

    project.worker(TARGET)
    assert task.result(10)["payload"] == {}


def test_a_type_goes_to_the_fallback_a_day_after_its_last_worker(project, wq, server, deploy):
    project.worker(TARGET)
    deploy(handler("video")).stop()
    task = wq.enqueue("video")

    move_clock(server, DAY - 100)
    assert is_passed_over(wq, task, "nothing")
    move_clock(server, 200)
    assert task.result(10)["payload"] == {}


def test_a_task_from_its_decorated_function_goes_to_no_fallback(project, wq, server, deploy):
    app = WorkQueue(server.url)

    @app.task(retries=7, backoff=42)
    def video(): ...

    project.worker(TARGET)
    task = video.enqueue()
    eventually(lambda: server.client.zcard("{task_queue}:parked:default"))
    move_clock(server, 3 * DAY)

    assert is_passed_over(wq, task, "nothing")
    eventually(lambda: task.get().waiting_for == NO_HANDLER)
    assert (task.get().retries, task.get().backoff, starts(project)) == (7, 42, [])
    deploy(handler("video"))
    assert task.result(10) == "by its handler"


def test_a_type_with_no_worker_does_not_block_a_limit_that_it_shares(project, wq, deploy):
    options = "rate_limit='1/h', limit='vendor'"
    both = deploy(handler("video", options=options) + handler("mail", options=options))
    _, video, mail = (wq.enqueue(name) for name in ("mail", "video", "mail"))
    eventually(lambda: "the limit vendor:" in str(mail.get().waiting_for))
    both.stop()

    deploy(handler("mail", options="rate_limit='100/s', limit='vendor'"))

    assert (mail.result(10), video.get().waiting_for) == ("by its handler", NO_HANDLER)


def test_a_payload_that_only_new_code_takes_waits_out_the_old_workers(project, wq, deploy):
    old = deploy(handler("charge", "cents: int"))
    tasks = wq.enqueue_many([{"type": "charge", "payload": {"cents": 5, "currency": "EUR"}}] * 100)
    eventually(lambda: project.count("retry") == 100)
    assert "payload.currency is not expected" in tasks[0].get().error

    old.stop()
    deploy(handler("charge", "cents: int, currency: str = 'USD'"))

    assert {task.result(30) for task in tasks} == {"by its handler"}


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.slow
def test_a_task_with_no_retries_reaches_the_live_worker_that_it_fits(project, wq, deploy, kind):
    deploy(handler("charge", "cents: int", "retries=0").replace("def", kind))
    deploy(handler("charge", "cents: int, currency: str = 'USD'", "retries=0"))

    tasks = wq.enqueue_many([{"type": "charge", "payload": {"cents": 5, "currency": "EUR"}}] * 50)

    assert {task.result(60) for task in tasks} == {"by its handler"}


def test_a_child_that_has_loaded_newer_code_fails_no_task(project, wq, deploy):
    code = "@wq.task(process=True, retries=0)\ndef {}(): import os; os._exit(1)\n"
    deploy(code.format("old_name"), WORKQUEUE_CHILD_PROCESSES=1)
    project.wait_for_state(wq.enqueue("old_name"), "failed")
    source = project.folder / "app0.py"
    source.write_text(source.read_text().replace("old_name", "a_new_name"))
    project.wait_for_state(wq.enqueue("old_name"), "failed", "retry")

    task = project.wait_for_state(wq.enqueue("old_name"), "retry")

    assert task.error.endswith("lacks old_name; restart this worker")


def test_a_child_fails_an_empty_type_rather_than_putting_it_off(project, server, deploy):
    deploy(handler("video", options="process=True"), WORKQUEUE_CHILD_PROCESSES=1)

    server.client.rpush("task_queue", '{"type": ""}')

    assert project.wait_for_lines(1)[0].endswith("Error message: task type is empty")
    eventually(lambda: project.count("failed") == 1)


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.slow
def test_a_canarys_schedule_and_limit_go_with_it(project, wq, deploy, end):
    code = "@wq.cron(every={})\ndef sweep(): pass\n"
    deploy(code.format(0.3) + handler("mail", options="rate_limit='100/s'"))
    canary = deploy(code.format(DAY) + handler("mail", options="rate_limit='1/h'"))
    eventually(lambda: wq.admin.schedules.get("sweep").every == DAY)
    mails = []
    eventually(
        lambda: (
            mails.append(wq.enqueue("mail"))
            or "the limit mail:" in str(mails[-1].get().waiting_for)
        )
    )

    getattr(canary, end)()

    eventually(lambda: wq.admin.schedules.get("sweep").every == 0.3)
    last = wq.admin.schedules.get("sweep").last_task_id
    eventually(lambda: wq.admin.schedules.get("sweep").last_task_id != last)
    assert {mail.result(20) for mail in mails} == {"by its handler"}


@pytest.mark.slow
def test_many_queues_and_many_types_cost_their_sum(project, wq, server, deploy):
    code = "for n in range(5000): wq.task(name=f't{n}', queue=f'q{n % 990}')(lambda: 1)\n"
    wq.enqueue_many([{"type": f"t{n}", "queue": f"q{n}"} for n in range(990)])
    server.client.config_resetstat()

    worker = deploy(code)
    eventually(lambda: project.count("completed") == 990, 60)

    assert server.client.info()["used_memory"] < 15 * 2**20
    assert worker.stop() == 0
    counts = server.client.info("commandstats")
    assert counts["cmdstat_hincrby"]["calls"] < 50_000
