"""The forms of TARGET, and `workqueue worker --check`."""

import pytest

TASKS = """
    from workqueue import WorkQueue

    wq = WorkQueue()
    number = 7

    @wq.task
    def add(a: int, b: int):
        return a + b

    def create_app():
        return wq
"""


@pytest.fixture(autouse=True)
def _myapp(project):
    (project.folder / "myapp").mkdir()
    project.write("myapp/__init__.py", "")
    project.write("myapp/tasks.py", TASKS)


@pytest.mark.parametrize(
    "target",
    [
        "myapp.tasks:wq",
        "myapp.tasks.wq",
        "myapp.tasks",
        "myapp/tasks.py",
        "./myapp/tasks.py:wq",
        "{folder}/myapp/tasks.py",
    ],
)
def test_each_form_finds_the_handlers(cli, project, target):
    checked = cli("worker", target.format(folder=project.folder), "--check")

    assert "Types: add, any other (process_task)\n" in checked.stdout


def test_a_file_in_another_folder_runs(project, wq):
    project.write("../outside.py", TASKS)
    task = wq.enqueue("add", {"a": 1, "b": 2})

    assert project.run("worker", "../outside.py:wq", "--burst").returncode == 0
    assert task.result(0) == 3


@pytest.mark.parametrize(
    ("target", "source", "cause"),
    [
        ("nothing:wq", "", "no module nothing"),
        ("myapp.tasks:qw", "", "myapp.tasks has no qw"),
        ("myapp.taks.wq", "", "no module myapp.taks"),
        ("myapp.tasks:number", "", "must be a WorkQueue, not int"),
        ("myapp.tasks:create_app", "", "takes (task_type, payload)"),
        ("bad", "", "neither a WorkQueue nor a process_task"),
        ("bad:wq", "import not_installed", "No module named 'not_installed' (bad.py, line 1)"),
        ("bad:wq", "\ndef (", "SyntaxError: invalid syntax (bad.py, line 2)"),
        ("bad", "from workqueue import WorkQueue as W; a, b = W(), W()", "several WorkQueues"),
    ],
)
def test_a_bad_target_is_one_line_with_the_cause(cli, project, target, source, cause):
    project.write("bad.py", source)

    assert cause in cli.error("worker", target, "--check", code=1)


def test_without_a_target_it_needs_worker_py(cli, project):
    assert "Types: any other (process_task)" in cli("worker", "--check").stdout
    (project.folder / "worker.py").unlink()
    assert "workqueue init" in cli.error("worker", "--check", code=1)


def test_check_names_the_live_workers_and_takes_no_task(cli, project, wq):
    project.worker("--queues", "high")
    wq.enqueue("generate_pdf")

    lines = cli("worker", "--check", "--queues", "high,default:7").stdout.splitlines()

    assert lines[2:] == [
        f"Queue high (weight 5): live workers {wq.admin.workers()[0].id}",
        "Queue default (weight 7): no live worker",
    ]
    assert project.count("pending") == 1


def test_check_fails_on_a_bad_setting_or_without_redis(cli, server):
    assert "CONCURRENCY" in cli.error("worker", "--check", "--concurrency", "many", code=1)
    server.kill()
    assert str(server.port) in cli.error("worker", "--check", code=1)


def test_the_producer_takes_a_target_too(project):
    reply = project.producer("myapp.tasks.wq").http.post("/enqueue", json={"type": "add"})

    assert (reply.status_code, "a is required" in reply.json()["error"]) == (400, True)
