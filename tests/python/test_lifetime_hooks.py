"""Hooks at the two ends of a worker's life."""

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


def test_a_task_that_keeps_killing_its_worker_reaches_the_failure_hooks(project, use):
    target = use(tasks)
    handle = tasks.ends["thread"].enqueue("kill")
    project.worker(
        target, "--processes", 1, wait=False, WORKQUEUE_LEASE=1, WORKQUEUE_CHILD_PROCESSES=1
    )

    project.wait_for_state(handle, "failed", timeout=100)
    (told,) = details(project, handle, "failed")
    assert told.endswith("TaskFailed: its worker died while running it, 5 times")
