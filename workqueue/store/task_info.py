"""From stored tasks to what users are shown."""

import re
from collections.abc import Container, Sequence
from itertools import batched
from typing import Any

import msgspec

from workqueue.model.jsontext import load_json
from workqueue.model.options import KEPT_OPTIONS
from workqueue.model.views import AttemptInfo, StepInfo, TaskInfo
from workqueue.store.protocol import Step, decode_body, decode_step
from workqueue.store.results import load_result
from workqueue.store.waiting_for import View, waiting_for

_CLASS_IN_TRACEBACK = re.compile(r"^ .*\n([\w.]+)(?::|$)", re.MULTILINE)


def describe_tasks(views: Sequence[View], blobs: list[bytes]) -> list[TaskInfo]:
    return list(map(_describe, views, batched(blobs, 6, strict=True), strict=True))


def decode_attempt(line: bytes) -> dict[str, Any]:
    attempt: dict[str, Any] = msgspec.json.decode(line)
    if "error_type" not in attempt:  # format 1 has it only in the traceback
        classes = _CLASS_IN_TRACEBACK.findall(attempt.get("traceback", ""))
        attempt["error_type"] = classes[-1] if classes else None
    return attempt


def failed_attempts(stored: bytes, running_on: Container[int] = ()) -> list[AttemptInfo]:
    attempts = []
    for attempt in map(decode_attempt, stored.splitlines()):
        is_cancel = attempt["error"] == "canceled" and not attempt["error_type"]
        attempts.append(
            AttemptInfo(
                **attempt,
                state="canceled" if is_cancel else "failed",
                started_at=attempt["started"],
                ended_at=attempt["ended"],
                runs_on=attempt["number"] in running_on,
            )
        )
    return attempts


def _describe(view: View, blobs: tuple[bytes, ...]) -> TaskInfo:
    stored_body, result, failures, progress, logs, steps = blobs
    body = decode_body(stored_body)
    attempts = failed_attempts(failures, view.get("running_on", ()))
    if view["state"] in ("active", "completed") and "started_at" in view:
        state = "lost" if "lost_since" in view else view["state"]
        attempts.append(AttemptInfo(**view | {"state": state}, number=view.get("failures", 0) + 1))
    task = TaskInfo(
        **view,
        **{name: getattr(body, name) for name in ("type", "schedule", *KEPT_OPTIONS)},
        retries_known="retries" in view,
        payload=load_json(body.payload),
        metadata=load_json(body.metadata or b"{}"),
        attempts=attempts,
        steps=[_describe_step(decode_step(line), view) for line in steps.splitlines()],
        progress=load_json(progress or b"null"),
        logs=list(map(load_json, logs.splitlines())),
        result=load_result(result or b"null"),
        error=view.get("reason") or (attempts[-1].error if attempts else None),
    )
    task.waiting_for = waiting_for(task, view, body)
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
