"""What the schedules and limits routes accept and answer."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.web.calls import ok, refusal

SCHEDULES, LIMITS = "/api/v1/schedules", "/api/v1/limits"
TASK = {"type": "job", "payload": {"big": 2**70, "none": None, "empty": []}}


def test_a_schedule_is_set_replaced_listed_and_deleted(api):
    path = f"{SCHEDULES}/report"
    body = {"Cron": "0 9 * * MON-FRI", "tz": "europe/berlin", "every": None, "task": TASK}

    schedule = ok(api.put(path, json=body))
    assert ok(api.get(path)) == schedule
    assert ok(api.get(SCHEDULES)) == {"schedules": [schedule]}
    assert (schedule["tz"], schedule["last_run"]) == ("Europe/Berlin", None)
    assert schedule["task"] == {**TASK, "queue": "default"}
    local = datetime.fromisoformat(schedule["next_run"]).astimezone(ZoneInfo("Europe/Berlin"))
    assert (local.hour, local.minute, local.weekday() < 5) == (9, 0, True)

    schedule = ok(api.put(path, json={"every": "30", "overlap": "true", "task": TASK}))
    assert (schedule["cron"], schedule["every"], schedule["overlap"]) == (None, 30, True)
    assert api.delete(path).status_code == 204
    for reply in (api.get(path), api.delete(path)):
        assert "no schedule named 'report'" in refusal(reply, 404, "not_found")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "either cron or every"),
        ({"cron": "* * * * *", "every": 5}, "either cron or every"),
        ({"cron": "61 * * * *"}, "'61 * * * *' is not a cron expression"),
        ({"cron": "0 0 30 2 *"}, "'0 0 30 2 *'"),
        ({"cron": "² * * * *"}, "is not a cron expression"),
        ({"cron": "@daily", "tz": "Mars/Olympus"}, "'Mars/Olympus'"),
        ({"every": 0}, "every must be"),
        ({"every": 5, "task": None}, "task is required"),
        ({"every": 5, "task": {"type": "job", "id": "a"}}, "task.id cannot be used"),
        ({"every": 5, "task": {"type": "job", "retries": -1}}, "task.retries must be"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(api, fields, cause):
    assert cause in refusal(api.put(f"{SCHEDULES}/a", json={"task": TASK, **fields}))
    assert ok(api.get(SCHEDULES)) == {"schedules": []}


def test_a_bad_name_is_refused(api):
    assert "name must be" in refusal(api.put(f"{SCHEDULES}/a b", json={"every": 5, "task": TASK}))
    assert "queue must be" in refusal(api.post("/api/v1/queues/a b/pause"))
    assert "type must" in refusal(api.put(f"{LIMITS}/%20", json={"max_running": 1}))


@pytest.mark.parametrize(
    ("in_path", "task_type"),
    [("mail", "mail"), ("pdf/A4%20é%25", "pdf/A4 é%"), ("%2Fa%0Ab%2F", "/a\nb/")],
)
def test_a_limit_is_set_replaced_listed_and_deleted(api, in_path, task_type):
    path = f"{LIMITS}/{in_path}"

    limit = ok(api.put(path, json={"Rate_Limit": "10/S", "max_running": "2", "key": "tenant"}))
    assert limit == {
        "name": task_type,
        "source": "api",
        "types": [task_type],
        "rate_limit": "10/S",
        "max_running": 2,
        "key": "tenant",
        "ordered": False,
        "paused_until": None,
        "values": [],
        "has_worker": False,
        "running": 0,
        "held": 0,
        "busiest": [],
    }
    assert ok(api.get(LIMITS)) == {"limits": [limit]}
    ok(api.put(path, json={"max_running": 1, "key": None}))
    assert ok(api.get(path)) == {**limit, "rate_limit": None, "max_running": 1, "key": None}
    assert api.delete(path).status_code == 204
    for reply in (api.get(path), api.delete(path)):
        assert "no limit on" in refusal(reply, 404, "not_found")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "needs rate_limit, max_running or key"),
        ({"ordered": True}, "ordered needs a key"),
        ({"rate_limit": "10/0s"}, "rate_limit must be like 10/s"),
        ({"rate_limit": "0/s"}, "rate_limit must be like 10/s"),
        ({"max_running": 0}, "max_running must be"),
        ({"max_runing": 1}, "did you mean 'max_running'?"),
    ],
)
def test_a_bad_limit_is_refused_by_name(api, fields, cause):
    assert cause in refusal(api.put(f"{LIMITS}/job", json=fields))
    assert ok(api.get(LIMITS)) == {"limits": []}
