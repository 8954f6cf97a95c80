"""--burst, and the flags that choose settings and logging."""

import socket

import pytest

from workqueue import __version__

TOKEN = "a-long-enough-secret-token"
LOG_CONFIG = """
    LOGGING = {
        "version": 1,
        "formatters": {"own": {"format": "OWN %(levelname)s %(message)s"}},
        "handlers": {"file": {"class": "logging.FileHandler", "filename": "own.log",
                              "formatter": "own"}},
        "root": {"level": "INFO", "handlers": ["file"]},
    }
"""


def test_burst_sees_retries_out_leaves_delayed_tasks_and_opens_no_port(project, wq):
    retried = wq.enqueue("nope", retries=1, backoff=1)
    delayed = wq.enqueue("generate_pdf", delay=1000)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        burst = project.worker("--burst", wait=False, PORT_WORKER=taken.getsockname()[1])
        assert burst.exit_code() == 0

    assert (retried.get().state, len(retried.get().attempts)) == ("failed", 2)
    assert delayed.get().state == "scheduled"


@pytest.mark.slow
def test_burst_waits_for_what_a_dead_worker_held(project, wq, drain):
    project.add_branch("once", "import os; time.sleep(int(os.environ.get('NAP', 0)))")
    doomed, task = project.worker(NAP=100), wq.enqueue("once")
    project.wait_for_state(task, "active")
    doomed.kill()

    drain()

    assert task.get().state == "completed"


def test_python_worker_py_takes_the_flags_over_the_environment(project, wq):
    high, default = wq.enqueue("generate_pdf", queue="high"), wq.enqueue("generate_pdf")
    flags = ("--burst", "--concurrency", 7, "--queues", "high:2,mail")

    script = project.start("worker.py", *flags, WORKQUEUE_CONCURRENCY=2)

    assert script.exit_code() == 0
    assert "(7 threads) on the queues high, mail" in script.output
    assert (high.get().state, default.get().state) == ("completed", "pending")
    project.start("worker.py", "--version").says(__version__)


def test_verbose_says_more(project, wq):
    def output_with(*flags):
        wq.enqueue("generate_pdf")
        return project.run("worker", "--burst", *flags, WORKQUEUE_API_TOKEN=TOKEN).stderr

    assert " DEBUG " not in output_with()
    verbose = output_with("-v")
    assert "concurrency=3" in verbose
    assert TOKEN not in verbose


def test_a_custom_log_dict_takes_over_the_logging(project, wq):
    project.write("logs_setup.py", LOG_CONFIG)
    wq.enqueue("nope")

    done = project.run("worker", "--burst", "--custom-log-dict", "logs_setup.LOGGING")

    assert (done.returncode, done.stderr) == (0, "")
    assert project.lines("own.log")[0].startswith("OWN INFO Worker")
    assert "ValueError: unsupported task type: nope" in project.lines("own.log")


def test_the_producer_takes_a_log_dict_too(project):
    project.write("logs_setup.py", LOG_CONFIG)

    project.producer("--custom-log-dict", "logs_setup.LOGGING")

    assert project.wait_for_lines(1, "own.log")[0].startswith("OWN INFO Producer listening")


def test_a_log_handler_that_cannot_be_made_gives_the_cause(cli, project):
    project.write("logs_setup.py", LOG_CONFIG.replace("own.log", "nowhere/own.log"))

    error = cli.error("worker", "--check", "--custom-log-dict", "logs_setup.LOGGING", code=1)

    assert "No such file or directory" in error


def test_a_bad_log_dict_is_named(cli, project):
    project.write("logs_setup.py", "EMPTY = {}")

    error = cli.error("worker", "--check", "--custom-log-dict", "logs_setup.EMPTY", code=1)

    assert "--custom-log-dict logs_setup.EMPTY: dictionary doesn't specify a version" in error
