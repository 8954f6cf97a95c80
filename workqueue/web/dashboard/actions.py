"""What the buttons do, and the page that asks before a sweeping or final step."""

from flask import Blueprint, Response, request

from workqueue.admin import PAST_TENSE, STATES_FOR, Action, TaskFilter
from workqueue.model.amounts import counted
from workqueue.model.task import State
from workqueue.web.current import admin
from workqueue.web.dashboard.forms import as_query, filled_in, read_fields
from workqueue.web.dashboard.frame import go_to, page, snapshot, way_back

pages = Blueprint("actions", __name__)

_ACTION = f"<any({', '.join(STATES_FOR)}):action>"
_SELECTED = f"/ui/{_ACTION}/selected"
_MATCHING = f"/ui/{_ACTION}/matching"
_NONE_SELECTED = "No task was selected."
_EXAMPLES = 5


@pages.get(_SELECTED)
def ask_about_selected(action: Action) -> Response:
    ids = request.args.getlist("id")
    if not ids:
        return go_to(way_back(), _NONE_SELECTED)
    return page("confirm.html", action=action, ids=ids, count=len(ids), back=way_back())


@pages.post(_SELECTED)
def apply_to_selected(action: Action) -> Response:
    ids = request.form.getlist("id")
    if not ids:
        return go_to(way_back(), _NONE_SELECTED)
    if len(ids) == 1:
        # On its own, a task that is refused says why.
        if not admin().apply(action, ids[0]):
            return go_to(way_back(), "The task is running. Its worker has been told to cancel it.")
        return go_to(way_back(), _report(action, 1))
    count = admin().apply_to_ids(action, ids)
    rest = f" Passed over {len(ids) - count:,} that did not allow it." if count < len(ids) else ""
    return go_to(way_back(), _report(action, count) + rest)


@pages.get(_MATCHING)
def ask_about_matching(action: Action) -> Response:
    wanted = read_fields(TaskFilter, request.args)
    only = "failed" if wanted.group else wanted.state
    states = [state for state in STATES_FOR[action] if only in (None, state)]
    found = admin().tasks(**as_query(wanted), limit=_EXAMPLES).tasks
    return page(
        "confirm.html",
        action=action,
        filters=as_query(wanted),
        states=states,
        count=_count(wanted, states),
        examples=[task for task in found if task.state in states],
        back=way_back(),
    )


@pages.post(_MATCHING)
def apply_to_matching(action: Action) -> Response:
    # A filter that was passed over would widen the action, so here an unknown name is an error.
    wanted = TaskFilter.parse(filled_in(request.values, set(request.values) - {"back"}))
    count = admin().apply_to_matching(action, **wanted.model_dump())
    return go_to(way_back(), _report(action, count))


@pages.post("/ui/queues/<name>/pause")
def pause(name: str) -> Response:
    return go_to(way_back(), f"Paused the queue {admin().pause(name).name}.")


@pages.post("/ui/queues/<name>/resume")
def resume(name: str) -> Response:
    return go_to(way_back(), f"Resumed the queue {admin().resume(name).name}.")


def _report(action: Action, count: int) -> str:
    return f"{PAST_TENSE[action]} {counted(count, 'task')}."


def _count(wanted: TaskFilter, states: list[State]) -> int | None:
    """None if only a look at every task could tell."""
    if wanted.type or wanted.q or (wanted.group and wanted.queue):
        return None
    if wanted.group and states:
        groups = admin().failure_groups().groups
        return next((group.count for group in groups if group.id == wanted.group), None)
    return sum(snapshot().count(state, wanted.queue) for state in states)
