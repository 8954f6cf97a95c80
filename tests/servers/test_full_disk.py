"""No room for logs.txt."""

import os
import resource

import psutil


def run_tasks(wq, count):
    for _ in range(count):
        assert wq.enqueue("generate_pdf").result(20) is None


def test_tasks_run_on_a_full_disk_and_the_error_is_reported_once(project, wq):
    log = project.folder / "logs.txt"
    log.symlink_to("/dev/full")
    worker = project.worker()

    run_tasks(wq, 10)
    assert worker.output.count("No space left on device") == 1

    log.unlink()
    run_tasks(wq, 2)
    assert len(project.lines()) == 2


def test_a_line_that_was_cut_short_does_not_spoil_the_next(project, wq):
    room = 1 << 20
    log = project.folder / "logs.txt"
    log.touch()
    os.truncate(log, room - 10)
    worker = project.worker()
    process = psutil.Process(worker.pid)
    unlimited = process.rlimit(resource.RLIMIT_FSIZE)

    process.rlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
    run_tasks(wq, 3)
    process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    run_tasks(wq, 1)

    assert worker.output.count("Cannot write to") == 1
    assert project.lines()[1:] == [
        "SUCCESS: Task type: generate_pdf Task payload: {} Retries left: 0"
    ]
