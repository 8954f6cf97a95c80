"""The Lua engine's own rules: errors, the order of writes, and shortcuts that change nothing."""

import json
import re

import pytest

from chaos.leaks import lasting_keys
from tests.engine import keyed
from tests.engine.jobs import starts
from tests.engine.test_stored_formats import dump
from tests.support.waiting import eventually
from workqueue import WorkQueue
from workqueue.errors import ScriptError
from workqueue.store.redis import scripts

BUGGY_APP = """
    from tests.engine.jobs import wq
    from workqueue.store.redis import scripts

    read_lua = scripts.read_lua
    scripts.read_lua = lambda name: read_lua(name).replace("report.group)", "report.no.group)")
"""


def line_of(module, text):
    source = scripts.read_lua(module)
    return source.count("\n", 0, source.index(text)) + 1


@pytest.mark.parametrize("flags", [(), ("--rename-command", "FCALL", "")], ids=["FCALL", "EVALSHA"])
def test_a_script_error_ends_the_worker_and_frees_its_tasks(new_redis, new_project, flags):
    project = new_project(new_redis(*flags).start().url)
    project.write("buggy.py", BUGGY_APP)
    worker = project.worker("buggy:wq")
    bystander = project.wq.enqueue("job", {"until": "go"})
    eventually(lambda: starts(project))
    task = project.wq.enqueue("job", {"fail": 9})

    assert worker.exit_code() == 1
    line = line_of("lib.acks", "report.group)")
    assert f"Error: a bug in WorkQueue's lua/lib/acks.lua, line {line}: attempt to" in worker.output
    assert [each.get().state for each in (task, bystander)] == ["pending", "pending"]
    assert [attempt.error for attempt in task.get().attempts] == ["its worker died"]
    assert bystander.get().attempts == []


def test_a_script_error_is_raised_and_not_sent_again(project, wq, server):
    task = wq.enqueue("job", delay=60)
    task.get()
    server.client.hset("{task_queue}:records", task.id, "0 job - 0 0 {spoiled")
    server.client.config_resetstat()

    line = line_of("lib.tasks", "cjson.decode(extra)")
    with pytest.raises(ScriptError, match=rf"lua/lib/tasks.lua, line {line}: "):
        task.get()
    assert server.client.info("commandstats")["cmdstat_evalsha"]["calls"] == 1
    reply = project.producer().http.get(f"/api/v1/tasks/{task.id}")
    assert (reply.status_code, reply.json()["code"]) == (500, "script_error")


def test_writes_take_effect_in_the_order_written(server, monkeypatch):
    script = """
        local ctx = ...
        for _, command in ipairs({'SADD', 'SREM', 'SADD'}) do ctx:write(command, 'set', 'kept') end
        for _, command in ipairs({'SADD', 'SREM'}) do ctx:write(command, 'set', 'gone') end
        ctx:write('RPUSH', 'list', 'b')
        ctx:call('RPUSH', 'list', 'c')
        ctx:write('LPUSH', 'list', 'a')
        ctx:add('hash', 'count', 2)
        return {}, {ctx:call('HGET', 'hash', 'count')}
    """
    read_lua = scripts.read_lua
    monkeypatch.setattr(scripts, "read_lua", lambda name: script if name == "x" else read_lua(name))

    _, read = server.client.eval(scripts.load_script("x").source, 2, "queue", "absent", "{}")

    assert read == [b"2"]
    assert server.client.smembers("set") == {b"kept"}
    assert server.client.lrange("list", 0, -1) == [b"a", b"b", b"c"]


def stored(server):
    """What Redis holds, without ids, times and workers. It is emptied for the next look."""
    lasting = lasting_keys(server.client) - {"{task_queue}:chart"}
    text = str([command for command in dump(server.client) if command[1] in lasting])
    server.client.flushall()
    return re.sub(r"[\w.-]+-\d+-[0-9a-f]{6}|[0-9a-f]{24}|\d{13,}", "X", text)


def test_both_enqueue_scripts_store_the_same(project, server):
    http = project.producer().http
    task = {"type": "a job", "queue": "low", "retries": 2, "timeout": 9, "payload": {"n": 1}}
    looks = []
    # Only the full script can give the task back, as the second route does.
    for route in ("/enqueue", "/api/v1/tasks"):
        http.post(route, json=task).raise_for_status()
        looks.append(stored(server))

    assert looks[0] == looks[1]
    assert "pending low X a%20job" in looks[0]


@pytest.mark.parametrize(
    ("task_type", "options"),
    [("job", {}), ("job", {"id": "f" * 24, "unique": "a", "expires": 600}), ("ship", {})],
    ids=["plain", "with options", "ordered"],
)
def test_a_task_ends_the_same_in_a_batch_as_on_its_own(project, server, task_type, options):
    looks = []
    for is_alone in (False, True):
        handle = WorkQueue(server.url).enqueue(task_type, **options)
        if is_alone:
            _give_unknown_extra(server.client, handle.id)
        assert project.run("worker", keyed.TARGET, "--burst").returncode == 0
        assert server.client.hget("{task_queue}:places", handle.id).count(b"+") == is_alone
        assert handle.get().expires_at is None
        weight = int(server.client.hget("{task_queue}:meta", "bytes:with_result"))
        look = re.sub(r'(?<=completed)[*+]|(?<=X )\{".*?\}|"pid":\d+', "", stored(server))
        # The weight and size are taken from the entry in one case, and the body in the other.
        looks.append((re.sub(rf"{weight}|(?<={task_type} - )\d+", "N", look), weight))

    assert looks[0][0] == looks[1][0]
    assert looks[0][1] == pytest.approx(looks[1][1], abs=100)


def _give_unknown_extra(client, task_id):
    """No batch can take a task that has one."""
    *fields, extra = client.hget("{task_queue}:records", task_id).decode().split(" ", 5)
    extra = json.dumps(json.loads(extra or "{}") | {"unknown": 1}, separators=",:")
    client.hset("{task_queue}:records", task_id, " ".join([*fields, extra]))
    status = client.hget("{task_queue}:places", task_id).decode()
    client.hset("{task_queue}:places", task_id, re.sub(r"^pending\*?", "pending+", status))


def test_deleting_a_task_that_completed_in_a_batch_frees_nothing_again(project, wq):
    project.worker(keyed.TARGET)
    first = wq.enqueue("ship", unique="a")
    first.result(10)
    second = wq.enqueue("ship", {"until": "go"}, unique="a")
    eventually(lambda: starts(project, second))
    third = wq.enqueue("ship")

    wq.admin.delete(first.id)

    assert wq.enqueue("ship", unique="a").id == second.id
    assert wq.enqueue("job").result(10)
    assert second.id in third.get().waiting_for
    assert [limit.running for limit in wq.admin.limits.all() if "ship" in limit.types] == [1]
