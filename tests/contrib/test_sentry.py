"""A worker whose application has only called sentry_sdk.init()."""

import json

import pytest

from tests.support.waiting import eventually

APP = """
    import asyncio, json, os, time
    import sentry_sdk
    from sentry_sdk.integrations.logging import LoggingIntegration
    from workqueue import Retry, WorkQueue, current_task

    class ToFile(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            if event := envelope.get_event():
                with open("events.jsonl", "ab", buffering=0) as file:
                    file.write(json.dumps(event).encode() + b"\\n")

    from_logs = [LoggingIntegration(event_level=40)] if os.environ.get("FROM_LOGS") else []
    sentry_sdk.init("http://key@127.0.0.1:1/1", transport=ToFile, integrations=from_logs)
    wq = WorkQueue(child_processes=1)

    @wq.middleware
    def wait_when_throttled(task):
        try:
            yield
        except ConnectionRefusedError:
            raise Retry(delay=0) from None

    def act(how):
        task = current_task()
        sentry_sdk.set_tag(f"from-{task.id}", "yes")
        if how == "raise":
            raise ValueError(task.id)
        if how in ("retry", "throttled") and task.attempt == 1:
            raise Retry(delay=0) if how == "retry" else ConnectionRefusedError()
        if how == "sleep" and not asyncio._get_running_loop():
            task.sleep("rest", 0.01)
        if how == "die":
            os._exit(1)
        time.sleep(10 if how == "hang" else 0)

    wq.task(name="thread")(act)
    wq.task(name="process", process=True)(act)

    @wq.task
    async def coroutine(how):
        sentry_sdk.set_tag(f"from-{current_task().id}", "yes")
        await asyncio.sleep(10 if how == "hang" else 0.05)
        act(how)
"""


@pytest.mark.slow
@pytest.mark.parametrize("from_logs", ["", "yes"])
def test_each_failure_makes_one_event_with_its_own_tags(project, wq, from_logs):
    project.write("myapp.py", APP)
    failing = {}
    for task_type in ("thread", "coroutine", "process"):
        for how in ("return", "retry", "throttled", "sleep"):
            wq.enqueue(task_type, {"how": how}, retries=1)
        for how in ["raise", "raise", "hang"] + ["die"] * (task_type == "process"):
            timeout = 0.5 if how == "hang" else None
            handle = wq.enqueue(task_type, {"how": how}, retries=0, timeout=timeout)
            failing[handle.id] = task_type, how
    worker = project.worker("myapp:wq", FROM_LOGS=from_logs)
    eventually(lambda: (project.count("completed"), project.count("failed")) == (12, 10), 60)
    project.wait_for_lines(10, "events.jsonl")
    assert worker.stop() == 0

    events = list(map(json.loads, project.lines("events.jsonl")))
    assert sorted(event["tags"]["task_id"] for event in events) == sorted(failing)
    for event in events:
        tags, error = event["tags"], event["exception"]["values"][-1]
        task_type, how = failing[tags["task_id"]]
        kinds = {"raise": "ValueError", "hang": "TimeoutError", "die": "TaskFailed"}
        assert (tags["task_type"], error["type"]) == (task_type, kinds[how])
        assert error["mechanism"]["handled"] is False
        was_lost = task_type == "process" and how != "raise"
        own = [] if was_lost else [f"from-{tags['task_id']}"]
        assert [name for name in tags if name.startswith("from-")] == own
