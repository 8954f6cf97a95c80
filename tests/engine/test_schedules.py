from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.engine.jobs import TARGET, move_clock, release, starts
from tests.support.waiting import eventually
from workqueue import Conflict, WorkQueue
from workqueue.errors import SetupError
from workqueue.model.schedule import ScheduleSpec

SCHEDULED_APP = """
from tests.engine.jobs import wq

@wq.cron(every=3600, queue="reports")
def hourly():
    pass
"""
HOUR = 3600


def count_of(wq, task_type):
    return len(wq.admin.tasks(type=task_type, limit=1000).tasks)


@pytest.mark.slow
def test_five_workers_make_one_task_per_tick(project, wq, server):
    project.write("scheduled.py", SCHEDULED_APP)
    project.worker("scheduled:wq", "--processes", "5")
    eventually(lambda: len(wq.admin.workers()) == 5 and wq.admin.schedules.all(), 60)
    wq.admin.schedules.put("set", {"every": HOUR, "task": {"type": "job"}, "overlap": True})

    for ticks in range(1, 6):
        move_clock(server, HOUR)
        eventually(lambda ticks=ticks: project.count("completed") >= 2 * ticks)

    assert (count_of(wq, "hourly"), count_of(wq, "job")) == (5, 5)
    assert [schedule.skips for schedule in wq.admin.schedules.all()] == [0, 0]


def test_downtime_is_made_up_with_one_run(project, wq, server):
    project.write("scheduled.py", SCHEDULED_APP)
    worker = project.worker("scheduled:wq")
    (before,) = eventually(wq.admin.schedules.all)
    worker.kill()
    move_clock(server, 10.5 * HOUR)

    project.worker("scheduled:wq")

    eventually(lambda: project.count("completed") == 1)
    after = wq.admin.schedules.get("hourly")
    assert after.next_run == before.next_run + timedelta(hours=10)
    assert wq.admin.get(after.last_task_id).queue == "reports"
    assert count_of(wq, "hourly") == 1


def test_a_schedule_stops_when_no_live_worker_declares_it(project, wq, server):
    project.write("scheduled.py", SCHEDULED_APP)
    worker = project.worker("scheduled:wq")
    eventually(wq.admin.schedules.all)
    with pytest.raises(Conflict, match="code"):
        wq.admin.schedules.delete("hourly")
    worker.stop()
    project.worker(TARGET)
    wq.admin.schedules.put("witness", {"every": HOUR, "task": {"type": "job"}})

    move_clock(server, 2 * HOUR)

    eventually(lambda: starts(project))
    assert count_of(wq, "hourly") == 0
    assert [each.name for each in wq.admin.schedules.all() if each.has_worker] == ["witness"]


def test_the_api_overrides_the_code_until_its_schedule_is_deleted(project, wq):
    project.write("scheduled.py", SCHEDULED_APP)
    project.worker("scheduled:wq")
    eventually(wq.admin.schedules.all)

    wq.admin.schedules.put("hourly", {"every": 0.2, "task": {"type": "job"}})
    eventually(lambda: len(starts(project)) >= 2)
    wq.admin.schedules.delete("hourly")

    assert eventually(wq.admin.schedules.all)[0].every == HOUR


def test_a_tick_is_skipped_while_the_last_run_goes_on_unless_it_may_overlap(project, wq):
    worker = project.worker(TARGET)
    task = {"type": "job", "payload": {"until": "go"}}
    wq.admin.schedules.put("slow", {"every": 0.2, "task": task})

    eventually(lambda: wq.admin.schedules.get("slow").skips >= 3)
    assert count_of(wq, "job") == 1
    worker.says("Schedule slow skipped a tick")

    wq.admin.schedules.put("slow", {"every": 0.2, "task": task, "overlap": True})
    eventually(lambda: len(starts(project)) == 3)
    release(project)


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("0 9 * * sat-sun", "2027-01-08", ["01-09 09:00:00", "01-10 09:00:00", "01-16 09:00:00"]),
        ("0 9 * * Fri-Mon/2", "2027-01-08", ["01-08 09:00:00", "01-10 09:00:00", "01-15 09:00:00"]),
        ("0 23-1 1 * *", "2027-02-01", ["02-01 01:00:00", "02-01 23:00:00", "03-01 00:00:00"]),
        ("0 0 1 dec-jan *", "2027-01-08", ["12-01 00:00:00", "01-01 00:00:00", "12-01 00:00:00"]),
        ("@Midnight", "2027-01-08", ["01-09 00:00:00", "01-10 00:00:00", "01-11 00:00:00"]),
        ("@annually", "2027-01-08", ["01-01 00:00:00"] * 3),
        ("*/20 * * * * *", "2027-01-08", ["01-08 00:00:20", "01-08 00:00:40", "01-08 00:01:00"]),
        ("5 30 2 * * *", "2027-03-27", ["03-27 02:30:05", "03-28 03:00:05", "03-29 02:30:05"]),
        ("0 30 2 * * *", "2027-10-30", ["10-30 02:30:00", "10-31 02:30:00", "11-01 02:30:00"]),
        ("0 30 * 31 * *", "2027-10-31 02:00", ["10-31 02:30:00"] * 2 + ["10-31 03:30:00"]),
    ],
)
def test_the_ticks_of_a_cron_expression(cron, start, expected):
    berlin = ZoneInfo("Europe/Berlin")
    spec = ScheduleSpec.parse({"cron": cron, "tz": berlin.key, "task": {"type": "job"}})
    now, ticks = round(datetime.fromisoformat(start).replace(tzinfo=berlin).timestamp() * 1000), []

    for _ in expected:
        now = spec.tick_after(now)
        ticks.append(f"{datetime.fromtimestamp(now / 1000, berlin):%m-%d %T}")

    assert ticks == expected


@pytest.mark.parametrize("first_day", [datetime(2041, 3, 30), datetime(2041, 10, 26)])
def test_a_daily_schedule_fires_once_a_day_across_daylight_saving(project, wq, server, first_day):
    berlin = ZoneInfo("Europe/Berlin")
    start = first_day.replace(tzinfo=berlin)
    move_clock(server, (start - datetime.now(UTC)).total_seconds())
    project.worker(TARGET)
    spec = {"cron": "30 2 * * *", "tz": "europe/berlin", "task": {"type": "job"}}
    now = start.astimezone(UTC)

    ticks = []
    schedule = wq.admin.schedules.put("nightly", spec)
    for count in range(1, 4):
        ticks.append(schedule.next_run)
        move_clock(server, (schedule.next_run - now).total_seconds())
        now = schedule.next_run
        eventually(lambda count=count: len(starts(project)) == count)
        eventually(lambda: project.count("active") == 0)
        schedule = wq.admin.schedules.get("nightly")

    local = [tick.astimezone(berlin) for tick in ticks]
    assert [moment.date() for moment in local] == [
        (first_day + timedelta(days)).date() for days in range(3)
    ]
    assert local[0].utcoffset() != local[2].utcoffset()
    assert all(later - earlier >= timedelta(hours=23) for earlier, later in pairwise(ticks))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"expression": "61 * * * *"}, "61"),
        ({"expression": "0 9 * * *", "tz": "Mars/Olympus"}, "Mars/Olympus"),
        ({"expression": None}, "either cron or every"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(arguments, named):
    def report():
        pass

    with pytest.raises(SetupError, match=f"schedule report: .*{named}"):
        WorkQueue().cron(arguments["expression"], tz=arguments.get("tz", "UTC"))(report)
