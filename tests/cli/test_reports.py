"""The commands that only look."""

import json
import re
import signal

import click

from tests.cli.terminal import run_in_terminal

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r\n\u202e[red]x[/oops]:smile:"


def rows(result):
    return [re.split(r"  +", line) for line in click.unstyle(result.stdout).splitlines()]


def test_stats_counts_and_says_when_nobody_serves_a_queue(cli, wq):
    wq.enqueue_many([{"type": "a"}] * 1200)
    wq.enqueue("a", delay=1000)

    result = cli("stats")

    headings, *queues = rows(result)
    default = dict(zip(headings, queues[2], strict=True))
    assert (default["QUEUE"], default["PENDING"], default["SCHEDULED"]) == ("default", "1,200", "1")
    assert "No live worker serves default, which has 1,200 pending tasks" in result.stdout
    assert [queue["pending"] for queue in cli.json("stats")["queues"]] == [0, 0, 1200, 0]


def test_the_live_view_follows_the_queue_through_an_outage(project, wq, server):
    table = project.start("-m", "workqueue", "stats", "--watch").says("0 live workers")
    lines = project.start("-m", "workqueue", "stats", "--watch", "--json").says("queues")
    server.kill()
    lines.says('{"error": ')
    server.start()
    wq.enqueue("a")

    table.says("1 pending task")
    lines.says('"pending": 1')
    for view in (table, lines):
        view.signal(signal.SIGINT)
        assert view.exit_code() == 0
    assert json.loads(lines.output.splitlines()[-1])["queues"][2]["pending"] == 1


def test_tasks_filters_and_pages(cli, wq):
    ids = [h.id for h in wq.enqueue_many({"type": "a", "payload": {"n": n}} for n in range(1100))]
    wq.enqueue("b", {"to": "Zoë"}, id="x", queue="low", delay=1000)

    first = cli("tasks", "--limit", 2)
    assert [row[0] for row in rows(first)] == ["ID", *ids[:2]]
    second = cli.json("tasks", "--limit", 2, "--cursor", first.stderr.split()[-1])
    assert [task["id"] for task in second["tasks"]] == ids[2:4]
    everything = cli.json("tasks", "--all")
    assert ([task["id"] for task in everything["tasks"]], everything["next"]) == ([*ids, "x"], None)
    for wanted in (["--state", "scheduled"], ["--queue", "low"], ["--search", "zoë"]):
        (row,) = rows(cli("tasks", *wanted))[1:]
        assert (*row[:4], row[-1]) == ("x", "scheduled", "low", "b", '{"to": "Zoë"}')
    assert cli("tasks", "--failed").stdout == "No tasks found\n"
    assert "state must be" in cli.error("tasks", "--state", "done", code=2)


def test_show_gives_each_attempt_with_its_traceback(cli, wq, drain):
    wq.enqueue("resize_image", {"new_x": 1}, id="x", retries=1)
    drain()

    shown = cli("show", "x").stdout

    assert re.search(r'State +failed\n.*Payload +\{"new_x": 1\}', shown, re.DOTALL)
    assert re.findall(r"^Attempt (\d)", shown, re.MULTILINE) == ["1", "2"]
    assert shown.count("\n  KeyError: 'new_y'") == 2
    assert cli.json("show", "x") == wq.admin.get("x").model_dump(mode="json")
    assert "no task has the id" in cli.error("show", "nobody", code=3)


def test_schedules_and_limits(cli, wq):
    assert cli("schedules").stdout == "No schedules\n"
    daily = {"cron": "0 3 * * *", "tz": "Europe/Paris", "task": {"type": "report"}}
    wq.admin.schedules.put("nightly", daily)
    wq.admin.schedules.put("often", {"every": 90, "task": {"type": "poll"}})
    wq.admin.limits.put("report", {"max_running": 2})

    assert [(*row[:2], row[-1]) for row in rows(cli("schedules"))[1:3]] == [
        ("nightly", "0 3 * * * (Europe/Paris)", "report"),
        ("often", "every 1 min 30 s", "poll"),
    ]
    assert cli("schedules").stdout.endswith("No live worker fires nightly, often\n")
    assert cli.json("schedules")["schedules"][1]["every"] == 90
    assert rows(cli("limits"))[1] == ["report", "-", "2", "-", "api", "0", "0", "report"]
    assert cli.json("limits")["limits"][0]["max_running"] == 2


def test_what_a_task_holds_cannot_act_on_the_terminal(cli, project, wq):
    project.add_branch("echo", "return payload")
    project.worker()
    text = {HOSTILE: HOSTILE}
    project.wait_for_state(wq.enqueue(HOSTILE, text, id="x", metadata=text), "failed")
    wq.admin.schedules.put("s", {"every": 1000, "task": {"type": HOSTILE}})
    wq.admin.limits.put(HOSTILE, {"max_running": 1})

    for code, *command in (
        (0, "tasks"),
        (0, "show", "x"),
        (0, "failures"),
        (0, "schedules"),
        (0, "limits"),
        (0, "enqueue", "echo", json.dumps(text), "--wait"),
        (6, "enqueue", HOSTILE, "--wait"),
        (3, "show", HOSTILE),
    ):
        for form in ([], ["--json"]):
            result = cli(*command, *form, code=code)
            output = result.stdout + result.stderr
            without_headings = re.sub(r"\x1b\[1m[A-Z ]+\x1b\[0m", "", output)
            assert without_headings.replace("\n", "").isprintable(), command
            assert "[red]x[/oops]:smile:" in output
    assert cli.json("show", "x")["payload"] == text


def test_a_narrow_terminal_cuts_only_the_last_column(project, wq):
    task = wq.enqueue("a", {"text": "漢" * 500})

    line = run_in_terminal(project, "tasks", columns=120).splitlines()[1]

    assert line.startswith(task.id)
    assert line.endswith("...")
    assert len(line) + line.count("漢") == 120
