"""Listing: filters, and cursors that give every task exactly once."""

import base64
import json
from collections import Counter

import pytest

from tests.support.waiting import eventually
from tests.web.calls import TASKS, count, create, create_many, listed, ok, pages, reaches, refusal


def test_filters_combine(api):
    create(api, "mail", id="a", payload={"to": "Zoë@Example.com"})
    create(api, "mail", id="b", queue="low", payload={"path": 'a/"b"'})
    create(api, "pdf/A4", id="c", queue="low", delay=60, metadata={"note": "example"})

    assert listed(api, state="", queue="", q="") == ["a", "b", "c"]
    assert listed(api, state="Scheduled") == listed(api, type="pdf/A4") == ["c"]
    assert listed(api, queue="LOW") == ["b", "c"]
    assert listed(api, queue="low", type="mail") == listed(api, q='a/"b"') == ["b"]
    assert listed(api, q="ZOË@example") == ["a"]
    assert listed(api, q="example") == ["a", "c"]
    assert listed(api, q="mail") == listed(api, state="failed") == listed(api, queue="no") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("state=done", "state must be 'scheduled', 'blocked'"),
        ("state=failed&state=retry", "state is given more than once"),
        ("status=failed", "did you mean 'state'?"),
        ("limit=0", "limit must be"),
        ("limit=1001", "limit must be"),
        ("cursor=nonsense", "cursor must be the `next`"),
        ("cursor=é", "cursor must be the `next`"),
    ],
)
def test_a_bad_query_is_refused_by_name(api, query, cause):
    assert cause in refusal(api.get(f"{TASKS}?{query}"))


@pytest.mark.parametrize("position", ["0.5", "nan", "1e99", "-1", "", "9" * 400 + " a", "é"])
@pytest.mark.parametrize("section", [[1, "default", True], [3, "", False], [-9, "", False]])
def test_a_damaged_cursor_is_no_server_error(api, section, position):
    create_many(api, [{"type": "job"}, {"type": "job", "delay": 60}] * 3)
    cursor = base64.urlsafe_b64encode(json.dumps([section, position]).encode()).decode()

    assert api.get(TASKS, params={"cursor": cursor}).status_code in (200, 400)


@pytest.mark.slow
def test_a_page_scans_a_bounded_number_and_may_be_empty(api):
    for _ in range(26):
        create_many(api, [{"type": "hay"}] * 1000)
    needle = create(api, "needle")["id"]

    assert list(pages(api, type="needle")) == [[], [needle]]


def test_tasks_that_any_client_pushed_do_not_upset_paging(api, api_redis):
    ids = []
    for _ in range(5):
        api_redis.rpush("task_queue", '{"type": "bare"}', b"\xff")
        ids.append(create(api)["id"])

    found = listed(api, limit=2)

    assert (len(set(found)), found[2::3]) == (15, ids)


@pytest.fixture(scope="module")
def http(module_project):
    module_project.worker("myapp:wq", WORKQUEUE_QUEUES="default,draining")
    return module_project.producer("myapp:wq").http


def fill(http, state, size):
    """Returns the ids of `size` more tasks in the state."""
    fields = {
        "scheduled": {"type": "echo", "run_at": "2130-01-01T00:00:00Z"},
        "blocked": {"type": "echo", "depends_on": ["parent"]},
        "pending": {"type": "echo", "queue": "unserved"},
        "held back": {"type": "hourly"},
        "active": {"type": "hold"},
        "retry": {"type": "fail", "retries": 1, "backoff": 600},
        "completed": {"type": "echo"},
        "failed": {"type": "fail"},
        "canceled": {"type": "echo", "delay": 600},
    }[state]
    ids = create_many(http, [fields] * size)
    for task_id in ids:
        if state == "canceled":
            ok(http.post(f"{TASKS}/{task_id}/cancel"))
        if state == "held back":
            path = f"{TASKS}/{task_id}"
            eventually(
                lambda path=path: "the limit hourly:" in str(ok(http.get(path))["waiting_for"])
            )
        else:
            reaches(http, task_id, state)
    return ids


def remove(http, task_id):
    http.post(f"{TASKS}/{task_id}/cancel")
    eventually(lambda: http.delete(f"{TASKS}/{task_id}").status_code in (204, 404))


@pytest.mark.parametrize(
    "state",
    [
        *("scheduled", "blocked", "pending", "held back", "active", "retry"),
        *("completed", "failed", "canceled"),
    ],
)
def test_each_task_comes_once_while_others_come_and_go(http, state):
    http.post(TASKS, json={"type": "echo", "id": "parent", "delay": 600})
    http.post(TASKS, json={"type": "hourly", "id": "uses-the-hour"})
    reaches(http, "uses-the-hour", "completed")
    ids, seen, removed_unseen = fill(http, state, 30), [], set()

    for number, page in enumerate(
        pages(http, state=state.replace("held back", "pending"), limit=4)
    ):
        seen += page
        own = [task_id for task_id in page if task_id in ids]
        # On every other page the task that the cursor names goes, with one that is yet to come.
        if number % 2 and own:
            unseen = sorted(set(ids) - set(seen) - removed_unseen)[:1]
            removed_unseen.update(unseen)
            for task_id in (own[-1], *unseen):
                remove(http, task_id)
        fill(http, state, 1)

    assert max(Counter(seen).values()) == 1
    assert set(ids) - set(seen) == removed_unseen


def test_paging_keeps_its_place_while_a_worker_takes_from_the_head(http):
    ok(http.post("/api/v1/queues/draining/pause"))
    quick = create_many(http, [{"type": "echo", "queue": "draining"}] * 10)
    rest = create_many(http, [{"type": "hold", "queue": "draining"}] * 200)
    paging = pages(http, state="pending", queue="draining", limit=150)

    seen = next(paging)
    ok(http.post("/api/v1/queues/draining/resume"))
    eventually(lambda: count(http, "active") == 100)
    seen += [task_id for page in paging for task_id in page]

    assert seen == quick + rest


def test_text_is_found_in_an_error(http):
    task_id = create(http, "fail")["id"]
    other = create(http, "no such handler")["id"]
    reaches(http, task_id, "failed")
    reaches(http, other, "failed")

    assert listed(http, state="failed", q="UNSUPPORTED task") == [other]
