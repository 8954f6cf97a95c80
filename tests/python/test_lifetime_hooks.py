"""Hooks at the two ends of a worker's life."""

import signal

import pytest

from tests.python.apps import hooked as tasks
from tests.python.events import details


def test_start_and_stop_hooks_run_in_the_worker_and_in_its_child(project, use):
    worker = project.worker(use(tasks), WORKQUEUE_CHILD_PROCESSES=1)
    tasks.ends["process"].enqueue("return").result(30)

    assert worker.stop() == 0
    notes = [project.lines(path.name) for path in project.folder.glob("hooks-*")]
    assert notes == [["start", "start async", "stop async, same loop: True", "stop"]] * 2


def test_a_worker_whose_start_hook_fails_exits_and_takes_no_task(project, wq):
    project.write(
        "broken.py",
        """
        from workqueue import WorkQueue

        wq = WorkQueue()

        @wq.on_start
        async def load_model():
            raise FileNotFoundError("model.bin")
        """,
    )
    handle = wq.enqueue("generate_pdf")
    worker = project.worker("broken:wq", wait=False)

    assert worker.exit_code() == 1
    assert "model.bin" in worker.output
    assert (handle.get().state, handle.get().attempts) == ("pending", [])


@pytest.mark.slow
def test_a_task_that_keeps_killing_its_worker_reaches_the_failure_hooks(project, use):
    target = use(tasks)
    handle = tasks.ends["thread"].options(retries=0).enqueue("kill")
    project.worker(
        target, "--processes", 1, wait=False, WORKQUEUE_LEASE=1, WORKQUEUE_CHILD_PROCESSES=1
    )

    project.wait_for_state(handle, "failed", timeout=100)
    (told,) = details(project, handle, "failed")
    assert told.endswith("TaskFailed: its worker died while running it, 5 times")


HANGING = """
    import asyncio, time
    from workqueue import WorkQueue

    wq = WorkQueue()
    wq.on_stop(lambda: print("the other hook ran"))

    @wq.{hook}
    {kind} hang():
        print("hanging")
        {wait}(3000)
"""


@pytest.mark.parametrize(
    ("kind", "wait"), [("def", "time.sleep"), ("async def", "await asyncio.sleep")]
)
@pytest.mark.slow
def test_a_stop_hook_that_hangs_is_interrupted(project, kind, wait):
    project.write("hanging.py", HANGING.format(hook="on_stop", kind=kind, wait=wait))
    worker = project.worker("hanging:wq", WORKQUEUE_GRACE=1)

    assert worker.stop() == 0
    assert "The hook hang failed" in worker.output
    assert "the other hook ran" in worker.output


def test_a_start_hook_that_hangs_does_not_keep_the_worker_from_stopping(project):
    project.write("hanging.py", HANGING.format(hook="on_start", kind="def", wait="time.sleep"))
    worker = project.worker("hanging:wq", wait=False, WORKQUEUE_GRACE=0.2).says("hanging")
    worker.signal(signal.SIGTERM)

    assert worker.exit_code() == 1
    assert "time.sleep(3000)" in worker.output
