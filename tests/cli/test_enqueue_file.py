"""`workqueue enqueue --file`."""

import json

import pytest

from tests.cli.terminal import run_in_terminal

TASKS = [
    {"type": "a", "payload": {"name": "Zoë\u2028", "n": 2**70}, "retries": 2},
    {"type": "b", "payload": {"list": []}, "retries": 0},
]
LINES = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in TASKS)
GOOD = '{"type": "a"}\n'


def enqueue_file(cli, wq, content, *arguments):
    ids = cli.json("enqueue", "--file", "-", *arguments, stdin=content)["ids"]
    return [wq.admin.get(task_id) for task_id in ids]


def test_files_as_people_save_them_give_the_same_tasks(cli, wq):
    for content in (
        LINES,
        LINES.rstrip("\n"),
        "\ufeff" + LINES.replace("\n", "\r\n"),
        LINES.replace("\n", "\n\ufeff"),
        "\n  \n" + LINES.replace("\n", " \n\n"),
        LINES.replace('"type"', '"Type"').replace('"retries": 2', '"RETRIES": "2"'),
        json.dumps(TASKS),
        json.dumps(TASKS, indent=2),
        "".join(json.dumps(task, indent=2) + "\n" for task in TASKS),
    ):
        tasks = enqueue_file(cli, wq, content.encode())
        assert [task.model_dump(include=set(TASKS[0])) for task in tasks] == TASKS, content


def test_an_empty_file_queues_nothing(cli):
    for content in ("", "[]", "\n"):
        assert cli("enqueue", "--file", "-", stdin=content).stdout == "Queued 0 tasks\n"


def test_flags_fill_in_what_a_line_leaves_out(cli, wq):
    content = '{"type": "a", "Queue": "high"}\n{"type": "a", "queue": null}'
    tasks = enqueue_file(cli, wq, content, "--queue", "low", "--retries", 3)

    assert [(task.queue, task.retries) for task in tasks] == [("high", 3), ("low", 3)]


def test_with_a_type_the_lines_are_payloads(cli, wq):
    (task,) = enqueue_file(cli, wq, '{"id": 7, "type": "png"}', "resize")

    assert (task.type, task.payload) == ("resize", {"id": 7, "type": "png"})
    assert "leave out TYPE" in cli.error("enqueue", "a", "--file", "-", stdin=LINES, code=2)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ('{"type": "a"\n{"type": "a"}', "line 1501 is not valid JSON"),
        ('\n\n{"type": "a", "retires": 1}', "line 1503: unknown field 'retires'"),
        ('{"type": "send_email"}', "line 1501: send_email needs 'to' and 'subject'"),
        ('{"type": "a", "payload": {"x": 1e999}}', "line 1501: payload.x is NaN or infinite"),
        ('[\n{"type": "a"},\n7]', "line 1503: a task must be a JSON object"),
        ('[{"type": "a"}\n{"type": "a"}]', "line 1502: the array needs a comma"),
        ('[{"type": "a"},\n', "line 1502 is not valid JSON"),
        ('{"type": "caf\xe9"}', "line 1501 is not UTF-8"),
        pytest.param("[" * 100_000, "line 1501 is nested too deeply", id="deep"),
        ('{"type": "a", "depends_on": ["gone"]}', "line 1501: depends_on names 'gone'"),
        ('{"type": "a", "id": "x"}\n{"type": "b", "id": "x"}', "line 1502: line 1501 has the id"),
        ('{"type": "a", "id": "x", "depends_on": ["x"]}', "cycle: x -> x"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_queued(cli, project, rest, cause):
    (project.folder / "tasks.jsonl").write_bytes((GOOD * 1500 + rest).encode("latin-1"))

    assert cause in cli.error("enqueue", "--file", "tasks.jsonl", code=2)
    assert project.count("pending") == 0


def test_an_id_that_redis_has_with_other_content_stops_the_whole_file(cli, project, wq):
    wq.enqueue("a", id="same")
    wq.enqueue("a", id="other")
    content = GOOD * 1500 + '{"type": "a", "id": "same"}\n'

    clash = content + '{"type": "b", "id": "other"}'
    assert "line 1502: " in cli.error("enqueue", "--file", "-", stdin=clash, code=4)
    assert project.count("pending") == 2
    assert "Queued 1,500 tasks; 1 had an id" in cli("enqueue", "--file", "-", stdin=content).stdout


def test_a_task_may_depend_on_a_much_later_line(cli, wq):
    content = f'{{"type": "child", "depends_on": ["p"]}}\n{GOOD * 1500}{{"type": "a", "id": "p"}}'
    ids = cli.json("enqueue", "--file", "-", stdin=content)["ids"]

    assert (wq.admin.get(ids[0]).state, ids[-1]) == ("blocked", "p")


def test_when_redis_fills_up_it_says_how_many_were_queued(cli, project, server):
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + 4_000_000)
    error = cli.error("enqueue", "--file", "-", stdin=GOOD * 30_000, code=5)

    assert f"after {project.count('pending'):,} of 30,000 were queued" in error


@pytest.mark.slow
def test_a_long_file_is_queued_in_order_and_shows_its_progress(project, server):
    project.write("many.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(100_000)))

    output = run_in_terminal(project, "enqueue", "count", "--file", "many.jsonl")

    assert "Queueing 1,000 of 100,000" in output
    assert "Queued 100,000 tasks" in output
    entries = server.client.lrange("task_queue", 0, -1)
    assert [json.loads(entry)["payload"]["n"] for entry in entries] == list(range(100_000))
