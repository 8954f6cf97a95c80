"""--watch and SIGUSR1."""

import signal

import pytest

from tests.support.servers import free_port
from tests.support.waiting import eventually

STARTED = " started ("
APP = """
    import time
    from pathlib import Path
    from workqueue import WorkQueue

    wq = WorkQueue()

    @wq.task
    def version():
        Path("output.json").write_text("{}")
        return VERSION

    @wq.task
    def held():
        while not Path("release").exists():
            time.sleep(0.01)
        return VERSION
"""


def save(project, version, name="app.py"):
    """As editors do: by replacing the file."""
    project.write("saving", APP.replace("VERSION", str(version)))
    (project.folder / "saving").replace(project.folder / name)


def running_version(wq):
    return wq.enqueue("version").result(30)


@pytest.mark.slow
def test_watch_runs_the_new_code_and_waits_out_a_syntax_error(project, wq):
    save(project, 1)
    worker = project.worker("app:wq", "--watch", ".")
    in_flight = wq.enqueue("held")
    project.wait_for_state(in_flight, "active")

    save(project, 2)
    worker.says("Stopping")
    project.write("release", "")
    assert in_flight.result(30) == 1
    assert running_version(wq) == 2

    save(project, "(")
    worker.says("SyntaxError").says("waiting for the next change")
    waiting = wq.enqueue("version")
    save(project, 3)
    assert waiting.result(30) == 3

    assert worker.stop() == 0
    changed = {line.split()[3] for line in worker.output.splitlines() if "reloading" in line}
    assert changed == {str(project.folder / "app.py")}
    assert len(project.lines()) == 3


@pytest.mark.slow
def test_a_watched_file_may_be_broken_at_first_and_replaced_many_times(project, wq):
    save(project, "(")
    worker = project.worker("app:wq", "--watch", "app.py", wait=False).says("next change")

    for version in (1, 2, 3):
        save(project, version)
        worker.says(STARTED, times=version)
        assert running_version(wq) == version


def test_in_a_folder_of_its_own_any_file_counts_but_the_log(project, wq):
    (project.folder / "assets").mkdir()
    worker = project.worker("--watch", "assets", WORKQUEUE_LOG_FILE="assets/logs.txt")
    wq.enqueue("generate_pdf").result(30)

    project.write("assets/mail.html", "")

    worker.says(STARTED, times=2)
    assert "mail.html changed" in worker.output
    assert "logs.txt" not in worker.output


def test_python_worker_py_can_watch_itself(project, wq):
    port = free_port()
    worker = project.start("worker.py", "--watch", ".", port=port, PORT_WORKER=port).says(STARTED)
    source = (project.folder / "worker.py").read_text()

    project.write("worker.py", source + "(")
    worker.says("next change")
    project.write("worker.py", source.replace('print("Generating pdf...")', "return 'new'"))

    assert wq.enqueue("generate_pdf").result(30) == "new"


@pytest.mark.parametrize("flags", [(), ("--processes", 1)])
def test_sigusr1_reloads_the_code_and_the_env_file(project, wq, flags):
    project.write(".env", "WORD=old")
    save(project, 1)
    worker = project.worker("app:wq", *flags).says(STARTED)
    assert running_version(wq) == 1

    project.write(".env", "WORD=new")
    save(project, "__import__('os').environ['WORD']")
    worker.signal(signal.SIGUSR1)

    worker.says(STARTED, times=2)
    assert running_version(wq) == "new"
    assert worker.http.get("/metrics").is_success
    assert worker.stop() == 0


def test_sigusr1_during_start_up_does_not_kill_the_worker(project):
    wait = "while not os.path.exists('release'): time.sleep(0.01)"
    project.write("slow.py", f"import os, time\nprint('importing', flush=True)\n{wait}\n")
    project.write("app.py", "import slow, workqueue; wq = workqueue.WorkQueue()")
    worker = project.worker("app:wq", wait=False).says("importing")

    worker.signal(signal.SIGUSR1)
    project.write("release", "")

    worker.says(STARTED, times=2)
    eventually(project.wq.admin.workers)
