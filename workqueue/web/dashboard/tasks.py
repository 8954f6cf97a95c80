"""The list of tasks, and one task."""

import re
from contextlib import suppress
from typing import NamedTuple

from flask import Blueprint, Response, request

from workqueue.admin import STATES_FOR, Action, TaskFilter
from workqueue.errors import InvalidInput, TaskNotFound
from workqueue.model.task import STATES, State
from workqueue.model.views import TaskInfo
from workqueue.web.current import admin
from workqueue.web.dashboard.forms import as_query, read_fields
from workqueue.web.dashboard.frame import page, snapshot
from workqueue.web.replies import json_reply

pages = Blueprint("tasks", __name__)

_PAGE = re.compile(r"(\d{1,15})\.([\w-]+)", re.ASCII)
_MAX_PAGES_BACK = 10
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
    state = "failed" if wanted.group else wanted.state
    return page(
        "tasks.html",
        wanted=wanted,
        filters=as_query(wanted),
        state=state,
        actions=_actions_for(state),
        tasks=found.tasks,
        named=_task_named(wanted.q),
        scanned=scanned,
        searchable=_searchable(wanted),
        trail=trail,
        next_trail=found.next and [*trail[-_MAX_PAGES_BACK:], str(Position(scanned, found.next))],
    )


@pages.get("/ui/tasks/<task_id>")
def one(task_id: str) -> Response:
    task = admin().get(task_id)
    named_parent = _NAMED_PARENT.match(task.waiting_for or "")
    return page(
        "task.html",
        task=task,
        actions=_actions_for(task.state),
        awaited=named_parent and named_parent[1],
    )


@pages.get("/ui/tasks/<task_id>/json")
def whole(task_id: str) -> Response:
    return json_reply(admin().get(task_id))


def _read_position(text: str) -> Position:
    match = _PAGE.fullmatch(text)
    if not match:
        raise InvalidInput("page must come from a link on an earlier page")
    return Position(int(match[1]), match[2])


def _actions_for(state: State | None) -> list[Action]:
    return [action for action, states in STATES_FOR.items() if state is None or state in states]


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
        for state in STATES
        if wanted.state in (None, state)
    )
