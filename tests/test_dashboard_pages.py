"""What the dashboard's pages show, and what its forms do."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.dashboard import dashboard_client, hidden_fields, link, listed_ids, words
from tests.support.waiting import eventually
from workqueue.model.counters import SPANS
from workqueue.model.views import ActivityMinute
from workqueue.web.dashboard.charts import make_charts
from workqueue.web.dashboard.wording import duration


@pytest.fixture
def client(server):
    return dashboard_client(server.url)


def post(client, path, **form):
    return client.post(path, data=form, follow_redirects=True)


def test_paging_shows_every_task_once_and_leads_back(client, wq):
    ids = [task.id for task in wq.enqueue_many([{"type": "greet"}] * 720)]

    pages = [client.get("/ui/tasks?state=pending")]
    while following := link(pages[-1], "Next"):
        pages.append(client.get(following))

    assert [task_id for page in pages for task_id in listed_ids(page)] == ids
    assert listed_ids(client.get(link(pages[-1], "Previous"))) == listed_ids(pages[-2])
    assert listed_ids(client.get(link(pages[-1], "First page"))) == ids[:50]


def test_a_search_of_20_000_tasks_goes_to_the_end_and_the_tabs_follow_it(client, wq):
    wq.enqueue_many([{"type": "greet"}] * 20_000)
    wanted = [wq.enqueue("greet", {"name": "Needle"}, delay=delay).id for delay in (0, 0, 99)]

    found = client.get("/ui/tasks?q=needle")

    assert "Looked to the end, through 20,003 tasks." in words(found)
    assert "All 3 Active 0 Waiting 3 Pending 2 Retry 0 Scheduled 1 Blocked 0" in words(found)
    assert listed_ids(found) == wanted
    assert link(client.get(f"/ui/tasks?q={wanted[0]}"), wanted[0]) == f"/ui/tasks/{wanted[0]}"


def test_all_that_match_asks_first_and_touches_only_those_that_matched_then(client, wq):
    for queue in ("high", "low"):
        wq.enqueue_many([{"type": "a", "queue": queue}, {"type": "b", "queue": queue}] * 60)
    wq.enqueue("a", queue="low", delay=99)

    question = client.get(
        link(client.get("/ui/tasks?queue=low&type=a&state=waiting"), "Cancel all")
    )
    assert "Cancel 61 tasks? State1 scheduled60 pending" in words(question)
    wq.enqueue_many([{"type": "a", "queue": "low"}] * 40)

    assert "Canceled 61 tasks." in words(post(client, "/ui/answer", **hidden_fields(question)))
    canceled = wq.admin.tasks(state="canceled", limit=1000).tasks
    assert [(task.queue, task.type) for task in canceled] == [("low", "a")] * 61
    assert "Canceled 61" not in words(client.get("/ui/workers"))
    assert "answered already" in words(post(client, "/ui/answer", **hidden_fields(question)))
    nothing = words(client.get("/ui/cancel/matching?type=c"))
    assert ("No task to cancel" in nothing, "Yes" in nothing) == (True, False)


def test_canceling_a_task_that_others_depend_on_asks_first(client, project, wq):
    wq.enqueue("a", id="root")
    wq.enqueue("a", id="branch", depends_on=["root"])
    wq.enqueue("a", depends_on=["branch"])

    question = post(client, "/ui/cancel/selected", id="root")

    assert "also cancels 2 other tasks" in words(question)
    assert "also cancels 1 other task" in words(client.get("/ui/delete/selected?id=branch"))
    assert project.count("canceled") == 0
    post(client, "/ui/cancel/selected", **hidden_fields(question))
    assert project.count("canceled") == 3


@pytest.mark.parametrize(
    ("asking", "answering"),
    [
        ("/ui/delete/selected?id=root", "/ui/delete/selected"),
        ("/ui/delete/matching?type=root", "/ui/answer"),
    ],
)
def test_dependents_that_come_after_a_question_have_it_asked_once_more(
    client, project, wq, asking, answering
):
    wq.enqueue("root", id="root")
    question = client.get(asking)
    wq.enqueue_many([{"type": "a", "depends_on": ["root"]}] * 5)

    again = post(client, answering, **hidden_fields(question))

    assert "also cancels 5 other tasks that cannot go on alone. That is more" in words(again)
    assert project.count("canceled") == 0
    wq.enqueue("a", depends_on=["root"])
    done = post(client, answering, **hidden_fields(again))
    assert "Deleted 1 task. That also canceled 6 other tasks." in words(done)


def test_a_selection_that_cannot_be_acted_on_says_so(client, project, wq):
    wq.enqueue("greet", id="now")
    wq.enqueue("greet", id="later", delay=3600)

    assert "No task was selected." in words(post(client, "/ui/delete/selected"))
    refused = post(client, "/ui/retry/selected", id="now")
    assert (refused.status_code, "which is pending" in words(refused)) == (409, True)
    mixed = post(client, "/ui/retry/selected", id=["now", "later", "gone"])
    assert "Retried 1 task. Passed over 2" in words(mixed)
    assert project.count("pending") == 2


def test_the_banner_names_only_the_queues_that_no_worker_serves(client, project, wq):
    project.worker(WORKQUEUE_QUEUES="high")
    wq.enqueue("greet", queue="high", delay=3600)
    assert "no live worker" not in words(client.get("/")), project.outputs()

    wq.enqueue_many([{"type": "greet", "queue": "video"}] * 2)
    assert "2 tasks are waiting with no live worker on the queue video." in words(client.get("/"))


def test_the_charts_count_what_happened_in_the_last_hour_and_day(client, project, wq):
    wq.enqueue_many([{"type": "generate_pdf"}] * 5 + [{"type": "nope"}] * 2)
    client.get("/")
    project.worker()
    eventually(lambda: (project.count("completed"), project.count("failed")) == (5, 2))

    for span in ("hour", "day"):
        shown = words(client.get(f"/?span={span}"))
        assert "5 completed 2 failed" in shown
        assert "7 pending at most" in shown


def test_a_bar_of_the_day_sums_its_minutes_and_keeps_their_greatest_depth():
    start = datetime(2030, 1, 1, 9, 15, tzinfo=UTC)
    minutes = [
        ActivityMinute(
            at=start + timedelta(minutes=n), completed=10, failed=1, depth=n if n < 25 else None
        )
        for n in range(30)
    ]

    charts = make_charts(minutes, SPANS["day"])

    figures = [(bar.completed, bar.failed, bar.depth) for bar in charts.bars]
    assert figures == [(50, 5, 4), (200, 20, 24), (50, 5, None)]
    assert (charts.ended_top, charts.depth_top) == (400, 40)


def test_durations_are_short():
    shown = [duration(seconds) for seconds in (-1, 0.25, 1.5, 59.9, 61, 700, 3600, 90_000)]

    assert shown == ["0 ms", "250 ms", "1.5 s", "59 s", "1 min 1 s", "11 min", "1 h", "1 d 1 h"]


def test_huge_tasks_are_cut_short_and_can_be_had_whole(client, wq):
    parents = [task.id for task in wq.enqueue_many([{"type": "part"}] * 20_000)]
    payload = {"numbers": [0] * 200_000, "text": "<" * 500_000}
    wq.enqueue("whole", payload, id="huge", depends_on=parents)

    shown = client.get("/ui/tasks/huge")

    assert len(shown.data) < 100_000
    assert "The first 100 of 20,000." in words(shown)
    whole = client.get(link(shown, "Cut short. See it all as JSON")).json
    assert (whole["payload"], whole["depends_on"]) == (payload, parents)
    assert len(client.get("/ui/tasks?state=blocked").data) < 20_000


def test_direction_overrides_and_escapes_are_shown_inert(client, wq):
    task = wq.enqueue("a\u202eb\x1b", {"text": "c\u202ed"})

    for path in ("/ui/tasks", f"/ui/tasks/{task.id}"):
        shown = words(client.get(path))
        assert r"a\u202eb\u001b" in shown
        assert r"c\u202ed" in shown


def test_the_form_takes_every_field_as_people_type_it(client, wq):
    parents = [wq.enqueue("part").id for _ in range(2)]
    form = {
        "type": " greet ",
        "payload": '\ufeff{\r\n"n": 12345678901234567890123, "name": "Zoë"}\r\n\r\n',
        "metadata": '{"by": "me"}',
        "queue": "HIGH",
        "retries": "3 ",
        "delay": "",
        "backoff": "1.5",
        "timeout": "60",
        "id": "mine",
        "unique": "one",
        "depends_on": f"{parents[0]}, {parents[1]},",
    }

    assert "Enqueued." in words(post(client, "/ui/enqueue", **form))

    task = wq.admin.get("mine")
    assert task.payload == {"n": 12345678901234567890123, "name": "Zoë"}
    assert (task.type, task.queue, task.retries, task.backoff) == ("greet", "high", 3, 1.5)
    assert (task.timeout, task.unique, task.metadata) == (60, "one", {"by": "me"})
    assert task.depends_on == parents
    assert "has that id or unique key already" in words(post(client, "/ui/enqueue", **form))


def test_the_form_names_what_is_wrong_and_takes_a_payload_up_to_the_limit(client, project):
    for fields, status, cause in (
        ({"type": " "}, 400, "type is required"),
        ({"payload": "{to: 1}"}, 400, "payload is not valid JSON"),
        ({"payload": "[]"}, 400, "payload must be a JSON object"),
        ({"payload": '{"n": NaN}'}, 400, "payload.n is NaN"),
        ({"payload": r'{"n": "\ud800"}'}, 400, "half of a surrogate pair"),
        ({"retries": "many"}, 400, "retries must be a"),
        ({"depends_on": "gone"}, 400, "unknown or no longer kept"),
        ({"payload": '{"n": "%s"}' % ("x" * 2**20)}, 413, "1 MiB"),
        ({"payload": "x" * 5 * 2**20}, 413, "1 MiB"),
    ):
        reply = post(client, "/ui/enqueue", **{"type": "greet", **fields})
        assert (reply.status_code, cause in words(reply)) == (status, True), cause
    assert project.count("pending") == 0

    post(client, "/ui/enqueue", type="greet", payload='{"n": "%s"}' % ("é" * 500_000))
    assert project.count("pending") == 1
