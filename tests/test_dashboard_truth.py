"""What pages, commands and `waiting_for` say while workers are gone, busy or disobedient."""

import pytest

from tests.engine.jobs import move_clock, release
from tests.support.dashboard import dashboard_client, hidden_fields, link, listed_ids, words
from tests.support.waiting import eventually

APP = """
    import asyncio, pathlib, time
    from workqueue import WorkQueue, current_task

    wq = WorkQueue()

    def hold():
        pathlib.Path("began").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.01)

    @wq.task(retries=4)
    def send_email():
        hold()

    @wq.task
    async def wait():
        pathlib.Path("began").touch()
        await asyncio.sleep(99)

    @wq.task(key="tenant", max_running=1)
    def export(tenant: str):
        hold()

    @wq.task(rate_limit="100/s")
    def roomy():
        pass

    @wq.cron("0 3 * * *", tz="Asia/Tokyo")
    def nightly():
        pass

    @wq.task(retries=0)
    def part(n: int):
        assert n != 2, "bad part"

    @wq.task
    def mailing():
        current_task().map("mails", send_email, [{}] * 5)

    @wq.task
    def order():
        task = current_task()
        task.step("reserve", lambda: 1)
        task.map("parts", part, [{"n": n} for n in range(4)], allow_failure=True)
        return task.receive("approval", timeout=999)
"""


@pytest.fixture
def client(server):
    return dashboard_client(server.url)


@pytest.fixture
def worker(project):
    project.write("shop.py", APP)
    return project.worker("shop:wq")


def post(client, path, **form):
    return client.post(path, data=form, follow_redirects=True)


def start(project, task_type, **options):
    task = project.wq.enqueue(task_type, **options)
    eventually((project.folder / "began").exists)
    return task


def test_a_canceled_handler_is_said_to_run_on_and_then_to_have_finished(client, project, worker):
    task = start(project, "send_email")
    task.cancel()
    project.wait_for_state(task, "canceled")

    shown = words(client.get(f"/ui/tasks/{task.id}"))
    assert "The handler of attempt 1 still runs." in shown
    assert ("Attempt 1 canceled" in shown, "Retry " in shown) == (True, False)
    assert "Its handler still runs." in project.run("show", task.id).stdout
    assert f"{task.id} told to stop" in words(client.get("/ui/workers"))
    for question in (
        client.get("/ui/retry/matching"),
        post(client, "/ui/retry/selected", id=task.id),
    ):
        assert "For 1 task the last handler still runs" in words(question)

    release(project)
    eventually(lambda: task.get().attempts[0].finished_at)
    shown = words(client.get(f"/ui/tasks/{task.id}"))
    assert ("Its handler finished all the same" in shown, "still runs" in shown) == (True, False)
    assert "idle" in words(client.get("/ui/workers"))


def test_a_handler_that_does_stop_is_not_said_to_have_finished(project, worker):
    task = start(project, "wait")
    task.cancel()
    project.wait_for_state(task, "canceled")

    eventually(lambda: not task.get().attempts[0].runs_on)
    assert task.get().attempts[0].finished_at is None


def test_a_handler_runs_on_after_its_time_out_only_while_its_worker_lives(project, server, worker):
    task = start(project, "send_email", timeout=0.1, retries=0)
    assert project.wait_for_state(task, "failed").attempts[0].runs_on

    worker.kill()
    move_clock(server, 5)

    eventually(lambda: not task.get().attempts[0].runs_on)


@pytest.mark.slow
def test_a_killed_workers_task_says_so_and_the_death_is_listed(client, project, wq, worker):
    task = start(project, "send_email")
    worker.kill()

    eventually(lambda: "is gone" in (task.get().waiting_for or ""))
    shown = words(client.get(f"/ui/tasks/{task.id}"))
    assert "A worker is gone" in shown
    assert "1 task that it held will be taken back once a worker starts." in shown
    assert "running for" not in shown
    assert "Retries left4" in shown
    assert f"pid {worker.pid}" in words(client.get("/ui/workers"))
    assert "yet to be taken back" in project.run("workers").stdout

    release(project)
    project.worker("shop:wq")
    task.result(30)
    (dead,) = client.get("/api/v1/workers").json["dead"]
    assert (dead["pid"], dead["tasks"], dead["is_recovered"]) == (worker.pid, 1, True)
    assert "is gone" not in words(client.get("/"))


def test_with_no_worker_pages_give_the_last_known_facts(client, project, server, wq, worker):
    eventually(wq.admin.schedules.all)
    worker.stop()
    assert "No worker is live" in words(client.get("/ui/failures"))
    known, unknown = wq.enqueue("send_email", delay=60), wq.enqueue("never_seen", queue="new")
    stale = wq.enqueue("send_email", delay=3, expires=5)

    move_clock(server, 2 * 24 * 3600)

    assert stale.get().waiting_for.startswith("a worker to cancel it: it expired at 20")
    assert (known.get().retries, unknown.get().retries_known) == (4, False)
    assert "As its handler says" in words(client.get(f"/ui/tasks/{unknown.id}"))
    assert "no live worker on the queue default; it was due at 20" in known.get().waiting_for
    schedules = words(client.get("/ui/schedules"))
    assert all(text in schedules for text in ("nightly", "was due", "no live worker"))
    assert "03:00:00 Asia/Tokyo" in schedules
    assert "export no live worker" in words(client.get("/ui/limits"))
    assert "Running" not in words(client.get("/"))
    assert wq.admin.fleet().dead == []

    project.worker()
    assert wq.admin.limits.all() == wq.admin.schedules.all() == []


def test_limits_show_their_use_lead_to_their_tasks_and_can_be_changed(client, project, wq, worker):
    tenants = ["acme"] * 5 + ["Bee & Co"] * 3 + ["cat"]
    tasks = wq.enqueue_many({"type": "export", "payload": {"tenant": each}} for each in tenants)
    eventually(lambda: wq.admin.limits.get("export").held == 6)
    assert tasks[1].get().waiting_for == (
        'the limit export for tenant "acme": it allows 1 at once, and opens when a run ends'
    )
    assert wq.enqueue("roomy").get().waiting_for.endswith("the workers that can run it are busy")

    shown = client.get("/ui/limits")
    assert "3 running, 6 held" in words(shown)
    busiest = client.get("/api/v1/limits/export").json["busiest"]
    assert [tuple(each.values()) for each in busiest] == [("acme", 4, 1), ("Bee & Co", 2, 1)]
    assert listed_ids(client.get(link(shown, "Bee &amp; Co"))) == [each.id for each in tasks[6:8]]

    refused = post(client, "/ui/limits/edit", name="export", value="acme", rate_limit="fast")
    assert (refused.status_code, 'value="fast"' in refused.text) == (400, True)
    post(client, "/ui/limits/edit", name="export", value="acme", max_running=" 9 ")
    post(client, "/ui/limits/edit", name="export", rate_limit="5/S", max_running="2")
    limit = wq.admin.limits.get("export")
    assert (limit.key, limit.rate_limit, limit.max_running) == ("tenant", "5/S", 2)
    assert [(each.value, each.max_running) for each in limit.values] == [("acme", 9)]
    post(client, "/ui/limits/reset", name="export", value="acme")
    post(client, "/ui/limits/reset", name="export")
    limit = wq.admin.limits.get("export")
    assert (limit.source, limit.max_running, limit.values) == ("code", 1, [])


def test_run_now_makes_one_linked_run_and_says_when_it_makes_none(client, project, server, wq):
    def run_now(name):
        return words(post(client, "/ui/schedules/run", name=name))

    wq.admin.schedules.put("odd", {"every": 37800, "task": {"type": "job"}})
    wq.admin.schedules.put("keyed", {"every": 99, "task": {"type": "job", "unique": "key"}})
    assert "Enqueued a run of odd." in run_now("odd")
    assert "no second one" in run_now("odd")
    (run,) = wq.admin.tasks().tasks
    assert (run.schedule, wq.admin.schedules.get("odd").last_task_id) == ("odd", run.id)
    assert link(client.get(f"/ui/tasks/{run.id}"), "odd") == "/ui/schedules#schedule-odd"
    assert "every 10 h 30 min" in words(client.get("/ui/schedules"))

    move_clock(server, 10)
    assert "Nothing was enqueued: this run of odd has not ended." in run_now("odd")
    wq.enqueue("job", unique="key")
    assert "Nothing was enqueued: this task has the unique key" in run_now("keyed")
    assert (project.count("pending"), wq.admin.schedules.get("keyed").last_run) == (2, None)


def test_a_workflows_page_leads_to_its_failed_children_and_takes_a_signal(client, wq, worker):
    task = wq.enqueue("order")
    eventually(lambda: "approval" in (task.get().waiting_for or ""))

    shown = client.get(path := f"/ui/tasks/{task.id}")
    assert "4 of 4 children ended, 1 without completing" in words(shown)
    assert "AssertionError: bad part" in words(shown)
    (failed,) = listed_ids(client.get(link(shown, "All its failed children")))
    assert wq.admin.get(failed).payload == {"n": 2}

    form = hidden_fields(shown) | {"name": "approval"}
    refused = client.post(f"{path}/signal", data=form | {"value": "{yes"})
    assert (refused.status_code, "{yes</textarea>" in refused.text) == (400, True)
    replies = [post(client, f"{path}/signal", **form | {"value": '{"by": "me"}'}) for _ in range(2)]
    assert ("Sent approval." in words(replies[0]), "sent once" in words(replies[1])) == (True, True)
    assert task.result(20) == {"by": "me"}


def test_a_question_about_waiting_tasks_names_the_running_children_it_stops(
    client, project, wq, worker
):
    parent = wq.enqueue("mailing")
    eventually(lambda: (parent.get().state, project.count("active")) == ("blocked", 3))

    question = words(client.get("/ui/cancel/matching?state=waiting"))

    assert "Cancel 3 tasks?" in question
    assert "3 other tasks that cannot go on alone, and stops the 3 of them now running" in question


def test_a_form_that_is_sent_again_after_a_lost_reply_makes_one_task(project, proxy):
    client = dashboard_client(proxy.url)
    form = hidden_fields(client.get("/ui/enqueue")) | {"type": "greet", "payload": '{"n": 1}'}
    post(client, "/ui/enqueue", **form | {"type": "other"})
    proxy.lose_reply(to=b"greet")

    assert "Enqueued." in words(post(client, "/ui/enqueue", **form))
    assert "was sent before" in words(post(client, "/ui/enqueue", **form))
    assert (proxy.replies_lost, project.count("pending")) == (1, 2)


def test_a_full_redis_is_named_by_the_form_and_can_still_be_swept(client, project, server, wq):
    wq.enqueue("greet")
    server.client.config_set("maxmemory", 1)

    refused = words(post(client, "/ui/enqueue", type="greet"))
    assert ("The task was not stored." in refused, "Redis is away" in refused) == (True, False)
    post(client, "/ui/answer", **hidden_fields(client.get("/ui/delete/matching")))
    assert project.count("pending") == 0
