"""`workqueue enqueue` with one task."""

import json

import pytest

from tests.support.waiting import eventually

APP = """
    from workqueue import WorkQueue

    wq = WorkQueue()

    @wq.task(retries=0, queue="high")
    def divide(a: int, b: int):
        return {"quotient": a / b}
"""


def test_every_option_reaches_the_task(cli, wq):
    parent = cli("enqueue", "first", "--run-at", "2100-01-01T00:00:00Z").stdout.strip()
    flags = "--retries 4 --queue LOW --delay 60 --backoff 2 --timeout 9 --id t1 --unique k"
    payload = '{"n": 12345678901234567890123, "é": []}'
    more = ("--metadata", '{"by": "me"}', "--depends-on", parent)

    assert cli("enqueue", "second", payload, *flags.split(), *more).stdout == "t1\n"

    task = wq.admin.get("t1")
    assert (task.type, task.payload, task.metadata) == ("second", json.loads(payload), {"by": "me"})
    assert (task.retries, task.queue, task.backoff, task.timeout) == (4, "low", 2, 9)
    assert (task.unique, task.depends_on, task.state) == ("k", [parent], "blocked")
    assert wq.admin.get(parent).run_at.year == 2100


def test_the_same_id_again_is_the_same_task_or_a_conflict(cli, project):
    assert cli.json("enqueue", "a", "--id", "x") == {"id": "x", "created": True}
    assert cli.json("enqueue", "a", "--id", "x") == {"id": "x", "created": False}
    assert "other content" in cli.error("enqueue", "b", "--id", "x", code=4)
    assert project.count("pending") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a TYPE, or --file"),
        ([""], "type must not be empty"),
        (["a", "{'to': 1}"], "the payload is not valid JSON"),
        (["a", "[1]"], "payload must be a JSON object"),
        (["a", '{"x": NaN}'], "payload.x is NaN"),
        (["a", "--retries", "-1"], "retries must be"),
        (["a", "--run-at", "2030-01-01T09:00"], "run_at must have an offset"),
        (["a", "--metadata", "x"], "--metadata is not valid JSON"),
        (["a", "--depends-on", "nobody"], "'nobody'"),
        (["send_email", '{"to": "a@example.com"}'], "send_email needs 'subject'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_queued(cli, project, arguments, cause):
    assert cause in cli.error("enqueue", *arguments, code=2)
    assert project.wq.admin.tasks().tasks == []


def test_with_the_application_its_handlers_check_and_route(cli, project):
    project.write("sums.py", APP)

    assert "b is required" in cli.error("enqueue", "divide", '{"a": 1}', "--app", "sums", code=2)
    queued = cli.json("enqueue", "divide", '{"a": 1, "b": 2}', "--app", "sums")
    assert project.wq.admin.get(queued["id"]).queue == "high"


def test_wait_prints_the_result_or_the_traceback(cli, project):
    project.write("sums.py", APP)
    project.worker("sums:wq")

    assert cli("enqueue", "divide", '{"a": 1, "b": 2}', "--wait").stdout == '{"quotient": 0.5}\n'
    assert cli.json("enqueue", "divide", '{"a": 4, "b": 2}', "--wait")["result"] == {"quotient": 2}

    failed = cli("enqueue", "divide", '{"a": 1, "b": 0}', "--wait", code=6)
    assert failed.stdout == ""
    assert "Traceback" in failed.stderr
    assert "division by zero" in failed.stderr.splitlines()[-1]

    payloads = '{"a": 1, "b": 1}\n{"a": 1, "b": 0}\n{"a": 9, "b": 3}\n'
    several = cli("enqueue", "divide", "--file", "-", "--wait", stdin=payloads, code=6)
    assert several.stdout == '{"quotient": 1.0}\nnull\n{"quotient": 3.0}\n'


def test_giving_up_the_wait_leaves_the_task_queued(cli, project):
    result = cli("enqueue", "a", "--id", "x", "--wait-timeout", 0, code=7)

    assert "No worker is live" in result.stderr
    assert "gave up waiting for task x" in result.stderr
    assert "whose state is pending; it waits for a worker" in result.stderr
    assert project.count("pending") == 1


def test_a_cancel_ends_the_wait(project, wq):
    waiting = project.start("-m", "workqueue", "enqueue", "a", "--id", "x", "--wait")
    eventually(lambda: project.count("pending"), explain=project.outputs)
    wq.admin.cancel("x")

    assert waiting.exit_code() == 6
    assert "task x ended as canceled" in waiting.output
