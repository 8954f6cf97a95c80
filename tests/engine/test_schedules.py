from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.engine.jobs import TARGET, move_clock, release, starts
from tests.support.waiting import eventually
from workqueue import Conflict, WorkQueue
from workqueue.errors import SetupError

SCHEDULED_APP = """
from tests.engine.jobs import wq

@wq.cron(every=3600, queue="reports")
def hourly():
    pass
"""
HOUR = 3600


def count_of(wq, task_type):
    return len(wq.admin.tasks(type=task_type, limit=1000).tasks)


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
    assert [schedule.name for schedule in wq.admin.schedules.all()] == ["witness"]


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
