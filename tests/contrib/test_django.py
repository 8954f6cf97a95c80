"""The project in site/, through its manage.py."""

import json
import shutil
from pathlib import Path

import django
import pytest

from bench.postgres import private_postgres
from tests.support.servers import free_port
from tests.support.waiting import eventually

COUNTERS = ["on_thread", "on_loop", "in_step", "in_child", "on_childs_loop"]
needs_django_6 = pytest.mark.skipif(django.VERSION < (6,), reason="it has no django.tasks")


@pytest.fixture
def manage(project):
    shutil.copytree(Path(__file__).parent / "site", project.folder, dirs_exist_ok=True)
    for script in ("producer.py", "worker.py"):
        (project.folder / script).unlink()

    def start(*arguments, exit_code=0, settings=None, **variables):
        variables = {"PORT_WORKER": "off", "MORE_SETTINGS": json.dumps(settings or {}), **variables}
        program = project.start("manage.py", *arguments, **variables)
        assert exit_code is None or program.exit_code(90) == exit_code, program.output
        return program

    return start


@pytest.mark.parametrize("cases", ["wq", pytest.param("django_tasks", marks=needs_django_6)])
def test_the_cases_for_djangos_test_runner(manage, cases):
    assert "\nOK\n" in manage("test", f"shop.cases_with_{cases}").output


@pytest.mark.slow
def test_commands_take_djangos_settings_and_find_its_tasks(manage, project, wq):
    in_django = {"REDIS_URL": project.env.pop("REDIS_URL"), "WORKQUEUE": {"CONCURRENCY": 2}}
    manage("migrate", "--run-syncdb")
    worker = manage("workqueue", "worker", settings=in_django, exit_code=None).says("2 threads")

    waited = manage("workqueue", "enqueue", "count_in_child", "--wait", settings=in_django)
    assert waited.output.endswith("0\n")
    assert "nightly" in manage("workqueue", "schedules", settings=in_django).output
    refused = manage("workqueue", "enqueue", "rename", settings=in_django, exit_code=2)
    assert "pk is required" in refused.output
    assert worker.stop() == 0

    assert "--max-memory" in manage("workqueue", "worker", "--help").output
    bad = manage("workqueue", "worker", settings={"WORKQUEUE_LEASE": "soon"}, exit_code=1)
    assert "WORKQUEUE_LEASE (from Django's settings" in bad.output


@needs_django_6
@pytest.mark.slow
def test_mistakes_in_the_settings_are_named(manage, project):
    output = manage("workqueue", "stats", settings={"WORKQUEUE_GRACES": 1})
    assert "did you mean WORKQUEUE_GRACE?" in output.output

    backend = {"BACKEND": "workqueue.contrib.django.Backend", "OPTIONS": {"REDIS_URL": "x"}}
    output = manage("workqueue", "stats", settings={"TASKS": {"default": backend}}, exit_code=1)
    assert "redis_url goes in the setting WORKQUEUE" in output.output
    assert "(shop/jobs.py, line" in output.output

    project.write("shop/tasks.py", "from django.tasks import task\n@task\ndef send(): pass")
    backend = {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"}
    output = manage(
        "workqueue", "stats", settings={"TASKS": {"default": backend}, "ROOT_URLCONF": ""}
    )
    assert "No worker runs shop.tasks.send" in output.output


def test_tasks_on_another_workqueue_are_not_passed_over(manage, project):
    source = "from workqueue import WorkQueue\nwq = WorkQueue()\n@wq.task\ndef rename(): pass"
    project.write("shop/tasks.py", source)
    assert "WorkQueue of its own" in manage("workqueue", "worker", exit_code=1).output


@needs_django_6
@pytest.mark.slow
def test_a_worker_runs_only_what_was_declared(manage, project, wq):
    for database in ("default", "other"):
        manage("migrate", "--run-syncdb", "--database", database)
    others = [wq.enqueue("shop.jobs.undeclared"), wq.enqueue("os.getcwd")]
    enqueue = "from shop.jobs import *; mixed.using(queue_name='Mail').enqueue(1); count.enqueue()"
    manage("shell", "-c", enqueue)
    by_name = wq.enqueue("shop.jobs.count", {"plus": 3})

    manage("workqueue", "worker", "--burst")
    assert by_name.result(0) == [0, 3]
    assert len(wq.admin.tasks(state="completed", queue="mail").tasks) == 2
    assert [handle.get().state for handle in others] == ["pending"] * 2
    assert not (project.folder / "was-run").exists()


@pytest.mark.slow
def test_dev_runs_the_project(manage, project, wq):
    port = free_port()
    dev = manage("workqueue", "dev", exit_code=None, PORT_PRODUCER=port).says(
        "WorkQueue is running"
    )
    assert wq.enqueue("echo", {"value": 1}).result(30) == 1
    assert dev.stop() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "reuse",
    [
        {"CONN_MAX_AGE": None},
        {"OPTIONS": {"pool": {"min_size": 8, "max_size": 8, "timeout": 5}}},
        {},
    ],
)
def test_the_next_task_succeeds_after_postgres_drops_every_connection(manage, wq, reuse):
    import psycopg

    with private_postgres() as url, psycopg.connect(url, autocommit=True) as postgres:
        where = {"HOST": "127.0.0.1", "PORT": postgres.info.port, "USER": postgres.info.user}
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", **where, **reuse}
        settings = {"DATABASES": {"default": database}}
        manage("migrate", "--run-syncdb", settings=settings)
        worker = manage("workqueue", "worker", settings=settings, exit_code=None)
        theirs = (
            "pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )

        for _ in range(3):
            handles = [wq.enqueue(f"count_{where}") for where in COUNTERS * 4]
            assert [handle.result(60) for handle in handles] == [0] * len(handles)
            ended = postgres.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {theirs}")
            assert ended.rowcount or not reuse

        # Behind some that are stuck, more async tasks than Postgres takes connections.
        for stuck in wq.enqueue_many([{"type": "get_stuck"}] * 5):
            assert wq.admin.wait(stuck.id, 30).state == "failed"
        handles = wq.enqueue_many([{"type": "count_on_loop", "timeout": 20}] * 300)
        assert {handle.result(60) for handle in handles} == {0}
        most = 50 if reuse else 0
        eventually(lambda: postgres.execute(f"SELECT 1 FROM {theirs}").rowcount <= most)
        assert worker.stop() == 0

        if not reuse:
            settings["DATABASES"]["other"] = database | {"TEST": {"NAME": "other"}}
            cases = manage("test", "shop.cases_with_wq", "--noinput", settings=settings)
            assert "\nOK\n" in cases.output
