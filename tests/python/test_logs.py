"""Log records that are made during a task."""

import json
import logging
from contextvars import ContextVar

import pytest

from tests.support.waiting import eventually
from workqueue import Retry, current_task

logger = logging.getLogger("shop")

APP = """
    import logging, os, time
    from workqueue import WorkQueue

    wq = WorkQueue(child_processes=1)
    logger = logging.getLogger("shop")

    def talk(how="return"):
        logger.info("hello\\x1b[2J", extra={"order": 7, "time": float("nan")})
        if how == "raise":
            raise ValueError("broken")
        if how == "die":
            os._exit(1)
        time.sleep(30 if how == "hang" else 0)

    wq.task(name="thread", retries=0)(talk)
    wq.task(name="process", retries=0, process=True)(talk)

    @wq.task(retries=0)
    async def coroutine(how="return"):
        talk(how)
"""


@pytest.fixture(autouse=True)
def _log_info(caplog):
    caplog.set_level(logging.INFO)


def test_json_lines_name_their_task(project, wq):
    project.write("myapp.py", APP)
    cases = [(kind, "raise") for kind in ("thread", "coroutine", "process")] + [("thread", "hang")]
    ids = {wq.enqueue(kind, {"how": how}, timeout=1).id: kind for kind, how in cases}
    done = project.run("worker", "myapp:wq", "--burst", WORKQUEUE_LOG_FORMAT="JSON")

    records = list(map(json.loads, done.stderr.splitlines()))
    for task_id, kind in ids.items():
        hello, failure = (record for record in records if record.get("task_id") == task_id)
        assert (hello["task_type"], hello["logger"], hello["order"]) == (kind, "shop", 7)
        assert hello["extra_time"] == "NaN"
        assert (failure["task_type"], failure["level"]) == (kind, "ERROR")
        assert "timed out" in failure["message"] or "ValueError: broken" in failure["traceback"]
    assert {line.split()[0] for line in project.lines()} == {"FAILURE:"}
    assert [wq.admin.get(task_id).logs for task_id in ids] == [[]] * 4


def test_a_task_keeps_its_lines_however_it_ends(project, wq):
    project.write("myapp.py", APP)
    worker = project.worker("myapp:wq", WORKQUEUE_TASK_LOGS="true")
    hanging = wq.enqueue("thread", {"how": "hang"})
    assert eventually(lambda: hanging.get().logs)[0].endswith("Z INFO hello\x1b[2J")
    assert f" INFO [thread {hanging.id}] hello" in worker.output
    shown = project.run("show", hanging.id).stdout
    assert shown.endswith(" INFO hello\\u001b[2J\n")

    for kind, how in [("coroutine", "return"), ("process", "raise"), ("process", "die")]:
        task = project.wait_for_state(wq.enqueue(kind, {"how": how}), "completed", "failed")
        assert len(task.logs) == 1


def test_kept_lines_are_capped_and_counted(app, fake_queue):
    app.configure(task_logs=True)
    queue = fake_queue(app)

    @app.task
    def talk(lines: int, width: int = 1):
        for number in range(lines):
            logger.info("%d %s", number, "é" * width)
        if lines == 2 and current_task().attempt == 1:
            raise Retry

    def run(*arguments):
        before, handle = app.admin.history_stats().completed_bytes, talk.enqueue(*arguments)
        queue.drain()
        logs = [line.split(" ", 2)[2] for line in handle.get().logs]
        return logs, app.admin.history_stats().completed_bytes - before

    assert run(2)[0] == ["0 é", "1 é"] * 2
    silent, (many, weight), (wide, _) = run(0), run(5000), run(20, 100_000)
    assert silent[0] == []
    assert many == [f"{number} é" for number in range(5000 - len(many), 5000)]
    assert 16_000 < weight - silent[1] < 16_500
    assert wide[-1].startswith("19 é")
    assert len(wide) == 4


def test_the_failure_record_has_the_middlewares_context(app, queue, caplog):
    tenant = ContextVar("tenant", default=None)
    caplog.handler.addFilter(lambda record: not vars(record).update(tenant=tenant.get()))

    @app.middleware
    def as_tenant(task):
        with tenant.set(task.metadata["tenant"]):
            yield

    @app.task(retries=0)
    def fail():
        logger.info("the caller's own field wins", extra={"task_id": "mine"})
        raise OSError("broken")

    @app.task(retries=0)
    async def afail():
        raise OSError("broken")

    try:
        handles = [each.options(metadata={"tenant": each.name}).enqueue() for each in (fail, afail)]
        queue.drain()
    finally:
        caplog.handler.filters.clear()
    seen = sorted((record.task_id, record.tenant) for record in caplog.records)
    assert seen == [(handles[0].id, "fail"), (handles[1].id, "afail"), ("mine", "fail")]
