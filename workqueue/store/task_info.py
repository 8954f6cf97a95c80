"""From stored tasks to what users are shown."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import msgspec

from workqueue.model.jsontext import load_json
from workqueue.model.options import KEPT_OPTIONS
from workqueue.model.views import AttemptInfo, StepInfo, TaskInfo
from workqueue.store.protocol import Body, Step, decode_step, decode_type
from workqueue.store.results import load_result

# A task as lua/lib/views.lua gives it.
View = dict[str, Any]


def describe_tasks(views: Sequence[View], blobs: list[bytes]) -> list[TaskInfo]:
    return list(map(_describe, views, batched(blobs, 6, strict=True), strict=True))


def failed_attempts(stored: bytes) -> list[AttemptInfo]:
    attempts = map(msgspec.json.decode, stored.splitlines())
    return [AttemptInfo(**a, started_at=a["started"], ended_at=a["ended"]) for a in attempts]


def _describe(view: View, blobs: tuple[bytes, ...]) -> TaskInfo:
    stored_body, result, failures, progress, logs, steps = blobs
    body, attempts = msgspec.json.decode(stored_body, type=Body), failed_attempts(failures)
    if view["state"] in ("active", "completed") and "started_at" in view:
        attempts.append(AttemptInfo(**view, number=view.get("failures", 0) + 1))
    task = TaskInfo(
        **view,
        **{name: getattr(body, name) for name in ("type", *KEPT_OPTIONS)},
        payload=load_json(body.payload),
        metadata=load_json(body.metadata or b"{}"),
        attempts=attempts,
        steps=[_describe_step(decode_step(line), view) for line in steps.splitlines()],
        progress=load_json(progress or b"null"),
        logs=list(map(load_json, logs.splitlines())),
        result=load_result(result or b"null"),
        error=view.get("reason") or (attempts[-1].error if attempts else None),
    )
    task.waiting_for = _waiting_for(task, view, body)
    return task


def _describe_step(step: Step, view: View) -> StepInfo:
    state = "timed_out" if step.has_timed_out else "failed" if step.raises else "completed"
    if step.ended is None:
        state = "abandoned" if "ended_at" in view else "waiting"
    children = {"total": step.children, "ended": step.finished, "failed": step.failed}
    return StepInfo(
        name=step.name,
        kind=step.kind,
        state=state,
        started_at=step.started,
        due_at=step.due,
        ended_at=step.ended,
        children=children if step.kind == "map" else None,
    )


def _wait_in_words(step: Step) -> str:
    if step.children is not None:
        left = f"{step.children - step.finished:,} of the {step.children:,} children"
        return f"{left} of the map {step.name!r} to end"
    if step.kind == "sleep":
        return f"the sleep {step.name!r} to end, at {_moment(step.due or 0)}"
    return f"the signal {step.name!r}" + (f", until {_moment(step.due)}" if step.due else "")


def _moment(epoch_ms: int) -> str:
    moment = datetime.fromtimestamp(epoch_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _waiting_for(task: TaskInfo, view: View, body: Body) -> str | None:
    if "awaited" in view:
        others = f", among {view['wait_count']:,} waits" if view["wait_count"] > 1 else ""
        return _wait_in_words(msgspec.convert(view["awaited"], Step)) + others
    if task.state in ("scheduled", "retry") and task.run_at:
        return f"its {'retry ' if task.state == 'retry' else ''}time, {_moment(view['run_at'])}"
    if task.state == "blocked":
        if "follows" in view:
            return f"task {view['follows']}, which has its unique key, to end"
        if "failed_parent" in view:
            return f"task {view['failed_parent']}, which has failed; retry that task to go on"
        goal = "to end" if body.allow_failure else "to complete"
        if len(task.depends_on) == 1:
            return f"task {task.depends_on[0]} {goal}"
        return f"{view.get('waits', 0):,} of the tasks that it depends on {goal}"
    if task.state != "pending":
        return None
    if view["is_paused"]:
        return f"the paused queue {task.queue} to be resumed"
    if not view.get("is_served"):
        return f"a worker: there is no live worker on the queue {task.queue}"
    if "taken_as" not in view or (view["taken_as"] == "fallback" and body.declared):
        return f"a worker: no live worker on the queue {task.queue} has a handler for {task.type}"
    if "turn_holder" in view:
        return f"its turn: task {view['turn_holder']} has the same key, and has not ended"
    if "limit" in view:
        pause = f", paused until {_moment(view['paused_until'])}" if "paused_until" in view else ""
        return f"the limit {decode_type(view['limit'])}{pause}"
    if "crashes" in view:
        return (
            f"its turn: {view['crashes']} workers have died under it, so it runs apart from "
            "other tasks under suspicion"
        )
    return "its turn: the workers that can run it are busy"
