"""An arq-style WorkerSettings class as the TARGET."""

import pytest

ARQ_APP = """
    import asyncio

    async def greet(ctx, name):
        if ctx["job_try"] == 1:
            raise RuntimeError("not yet")
        return [ctx["greeting"], name, ctx["job_id"], ctx["job_try"]]

    async def hang(ctx):
        await asyncio.sleep(100)

    async def startup(ctx):
        ctx["greeting"] = "hello"

    async def shutdown(ctx):
        print("goodbye after", ctx["greeting"])

    class WorkerSettings:
        functions = [greet, hang]
        on_startup = startup
        on_shutdown = shutdown
        max_jobs = 4
        job_timeout = 0.5
        max_tries = 2
        queue_name = "arq:mail"
        burst = True
"""


def test_every_supported_attribute_holds(project, wq):
    project.write("jobs.py", ARQ_APP)
    greeting = wq.enqueue("greet", {"name": "Ann"}, id="g", queue="arq:mail")
    hanging = wq.enqueue("hang", queue="arq:mail")
    elsewhere = wq.enqueue("greet", {"name": "Bob"})

    done = project.run("worker", "jobs.WorkerSettings")

    assert (done.returncode, done.stdout) == (0, "goodbye after hello\n")
    assert "4 coroutines" in done.stderr
    assert greeting.result(0) == ["hello", "Ann", "g", 2]
    assert (hanging.get().state, len(hanging.get().attempts)) == ("failed", 2)
    assert elsewhere.get().state == "pending"


def test_no_burst_overrides_the_class(project):
    project.write("jobs.py", ARQ_APP)

    assert project.worker("jobs.WorkerSettings", "--no-burst").answers().stop() == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("redis_settings = None", "WorkerSettings.redis_settings is not supported; use REDIS_URL"),
        ("cron_jobs = []", "use @wq.cron"),
        ("max_job = 3", "WorkerSettings.max_job is not supported"),
        ("functions = []", "has no functions"),
        ("functions = [lambda ctx: 1]", "must hold plain async functions"),
        ("max_tries = 0", "max_tries must be"),
    ],
)
def test_what_it_cannot_honour_is_refused_by_name(cli, project, line, cause):
    project.write("jobs.py", f"{ARQ_APP}        {line}")

    assert cause in cli.error("worker", "jobs.WorkerSettings", "--check", code=1)
