"""Why a task is not running, in words that follow "waiting for"."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from workqueue.model.jsontext import show_json
from workqueue.model.text import shorten
from workqueue.model.views import TaskInfo
from workqueue.store.protocol import Body, Step, decode_type

# A task as lua/lib/views.lua gives it.
View = dict[str, Any]


def waiting_for(task: TaskInfo, view: View, body: Body) -> str | None:
    if "lost_since" in view:
        last_heard = f"was last heard at {_moment(view['lost_since'])}"
        return (
            f"another worker to take it over: its worker {view['worker']} is gone, and {last_heard}"
        )
    if "expired_at" in view:
        return f"a worker to cancel it: it expired at {_moment(view['expired_at'])}"
    if "overdue_since" in view:
        reason = _for_a_worker(task, view, body) or "a worker to make it pending"
        return f"{reason}; it was due at {_moment(view['overdue_since'])}"
    if "awaited" in view:
        others = f", among {view['wait_count']:,} waits" if view["wait_count"] > 1 else ""
        return _for_a_step(msgspec.convert(view["awaited"], Step)) + others
    if task.state in ("scheduled", "retry") and task.run_at:
        return f"its {'retry ' if task.state == 'retry' else ''}time, {_moment(view['run_at'])}"
    if task.state == "blocked":
        return _for_other_tasks(task, view, body)
    if task.state == "pending":
        return _for_a_worker(task, view, body) or _for_its_turn(view)
    return None


def _moment(epoch_ms: float) -> str:
    moment = datetime.fromtimestamp(epoch_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _for_a_step(step: Step) -> str:
    if step.children is not None:
        left = f"{step.children - step.finished:,} of the {step.children:,} children"
        return f"{left} of the map {step.name!r} to end"
    if step.kind == "sleep":
        return f"the sleep {step.name!r} to end, at {_moment(step.due or 0)}"
    return f"the signal {step.name!r}" + (f", until {_moment(step.due)}" if step.due else "")


def _for_other_tasks(task: TaskInfo, view: View, body: Body) -> str:
    if "follows" in view:
        return f"task {view['follows']}, which has its unique key, to end"
    if "failed_parent" in view:
        return f"task {view['failed_parent']}, which has failed; retry that task to go on"
    goal = "to end" if body.allow_failure else "to complete"
    if len(task.depends_on) == 1:
        return f"task {task.depends_on[0]} {goal}"
    return f"{view.get('waits', 0):,} of the tasks that it depends on {goal}"


def _for_a_worker(task: TaskInfo, view: View, body: Body) -> str | None:
    if view["is_paused"]:
        return f"the paused queue {task.queue} to be resumed"
    if "taken_as" not in view and view.get("is_stopping"):
        return f"a worker: those on the queue {task.queue} that can run it are stopping"
    if not view.get("is_served"):
        return f"a worker: there is no live worker on the queue {task.queue}"
    if "taken_as" not in view or (view["taken_as"] == "fallback" and body.declared):
        return f"a worker: no live worker on the queue {task.queue} has a handler for {task.type}"
    if "silent_since" in view:
        return f"a worker: those that can run it are silent, since {_moment(view['silent_since'])}"
    return None


def _for_its_turn(view: View) -> str:
    if "limit" in view:
        return _for_a_limit(view["limit"])
    if "crashes" in view:
        return (
            f"its turn: {view['crashes']} workers have died under it, so it runs apart from "
            "other tasks under suspicion"
        )
    return "its turn: the workers that can run it are busy"


def _for_a_limit(limit: dict[str, Any]) -> str:
    if "turn_holder" in limit:
        return f"its turn: task {limit['turn_holder']} has the same key, and has not ended"
    subject = f"the limit {decode_type(limit['name'])}"
    if "key" in limit:
        subject += f" for {limit['key']} {show_json(shorten(limit['value'], 200))}"
    if "opens_at" not in limit:
        return f"{subject}: it allows {limit['max_running']:,} at once, and opens when a run ends"
    if limit["opens_at"] == limit.get("paused_until"):
        return f"{subject}, paused until {_moment(limit['opens_at'])}"
    return f"{subject}: it allows {limit['rate_limit']}, and opens at {_moment(limit['opens_at'])}"
