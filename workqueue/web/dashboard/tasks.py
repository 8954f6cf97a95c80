"""The list of tasks, and one task."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from flask import Blueprint, Response, request

from workqueue.admin import STATES_FOR, Action, Count, TaskFilter
from workqueue.errors import Conflict, InvalidInput, TaskNotFound
from workqueue.model.jsontext import read_json
from workqueue.model.task import STATES, WAITING_STATES, State
from workqueue.model.text import digest
from workqueue.model.views import TaskInfo
from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.forms import as_query, filled_in, read_fields
from workqueue.web.dashboard.frame import go_to, page, snapshot
from workqueue.web.replies import json_reply, status_of

pages = Blueprint("tasks", __name__)

_PAGE = re.compile(r"(\d{1,15})\.([\w-]+)", re.ASCII)
_MAX_PAGES_BACK = 10
_FAILED_CHILDREN_SHOWN = 5
_NAMED_PARENT = re.compile(r"task ([^ ,]+)")


class Position(NamedTuple):
    """Where a page starts, and how many tasks the pages before it looked at."""

    scanned: int = 0
    cursor: str | None = None

    def __str__(self) -> str:
        return f"{self.scanned}.{self.cursor}"


@pages.get("/ui/tasks")
def listing() -> Response:
    wanted = read_fields(TaskFilter, request.args)
    # Cursors lead forward only, so the address keeps those of the last few pages.
    trail = request.args.getlist("page")
    position = _read_position(trail[-1]) if trail else Position()
    found = admin().tasks(**as_query(wanted), cursor=position.cursor)
    scanned = position.scanned + found.scanned
    return page(
        "tasks.html",
        wanted=wanted,
        filters=as_query(wanted),
        state=wanted.state or ("failed" if wanted.group else None),
        tabs=_tab_counts(wanted, None if trail or found.next or wanted.state else found.tasks),
        actions=_actions_for(wanted.states),
        tasks=found.tasks,
        named=_task_named(wanted.q),
        scanned=scanned,
        searchable=_searchable(wanted),
        trail=trail,
        next_trail=found.next and [*trail[-_MAX_PAGES_BACK:], str(Position(scanned, found.next))],
    )


@pages.get("/ui/tasks/<task_id>")
def one(task_id: str, problem: InvalidInput | Conflict | None = None) -> Response:
    task = admin().get(task_id)
    named_parent = _NAMED_PARENT.match(task.waiting_for or "")
    has_failed_children = any(step.children and step.children.failed for step in task.steps)
    runs_on = any(attempt.runs_on for attempt in task.attempts)
    return page(
        "task.html",
        status_of(problem) if problem else 200,
        task=task,
        actions=[each for each in _actions_for([task.state]) if not (runs_on and each == "retry")],
        awaited=named_parent and named_parent[1],
        failed_children=has_failed_children
        and admin().tasks(parent=task.id, state="failed", limit=_FAILED_CHILDREN_SHOWN),
        problem=problem,
    )


@pages.post("/ui/tasks/<task_id>/signal")
def signal(task_id: str) -> Response:
    typed = filled_in(request.form, ("name", "value", "nonce"))
    name, key = typed.get("name", ""), digest(ascii(typed))
    try:
        value = read_json(typed.get("value", "null"), "the value")
        is_new = admin().signal(task_id, name, value, id=key if "nonce" in typed else None)
    except (InvalidInput, Conflict) as error:
        return one(task_id, error)
    notice = f"Sent {name}." if is_new else f"That form was sent before, so {name} was sent once."
    return go_to(url_for("ui.tasks.one", task_id=task_id), notice)


@pages.get("/ui/tasks/<task_id>/json")
def whole(task_id: str) -> Response:
    return json_reply(admin().get(task_id))


def _read_position(text: str) -> Position:
    match = _PAGE.fullmatch(text)
    if not match:
        raise InvalidInput("page must come from a link on an earlier page")
    return Position(int(match[1]), match[2])


def _actions_for(states: Collection[State]) -> list[Action]:
    return [action for action, allowed in STATES_FOR.items() if not set(allowed).isdisjoint(states)]


def _tab_counts(wanted: TaskFilter, every_match: list[TaskInfo] | None) -> dict[str | None, Count]:
    """A search that fits on one page is not made twice."""
    if every_match is None:
        counts = admin().listing.count(wanted.model_copy(update={"state": None}), snapshot().queues)
    else:
        counts = {s: Count(sum(task.state == s for task in every_match)) for s in STATES}

    def total(states: Collection[State]) -> Count:
        parts = [counts[state] for state in states if state in counts]
        return Count(sum(part.tasks for part in parts), all(part.is_whole for part in parts))

    tabs: dict[str | None, Count] = {state: total([state]) for state in STATES}
    return tabs | {None: total(STATES), "waiting": total(WAITING_STATES)}


def _task_named(text: str | None) -> TaskInfo | None:
    with suppress(TaskNotFound):
        return admin().get(text) if text else None
    return None


def _searchable(wanted: TaskFilter) -> int | None:
    """How many tasks a search must look at. Only the pending ones are kept apart by queue."""
    if wanted.group:
        return None
    return sum(
        snapshot().count(state, wanted.queue if state == "pending" else None)
        for state in wanted.states
    )
