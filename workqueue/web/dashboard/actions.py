"""What the buttons do, and the page that asks before a sweeping or final step."""

from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

from flask import Blueprint, Response, request

from workqueue.admin import PAST_TENSE, STATES_FOR, Action, Selection, SideEffects, TaskFilter
from workqueue.model.amounts import counted
from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.forms import as_query, read_fields
from workqueue.web.dashboard.frame import go_to, page, way_back

pages = Blueprint("actions", __name__)

_ACTION = f"<any({', '.join(STATES_FOR)}):action>"
_SELECTED = f"/ui/{_ACTION}/selected"
_NONE_SELECTED = "No task was selected."
_EXAMPLES = 5


@pages.get(_SELECTED)
def ask_about_selected(action: Action) -> Response:
    ids = request.args.getlist("id")
    if not ids:
        return go_to(way_back(), _NONE_SELECTED)
    effects = admin().sweeps.side_effects(action, ids)
    effects.are_final = "again" in request.args
    return _ask(action, ids=ids, count=len(ids), effects=effects)


@pages.post(_SELECTED)
def apply_to_selected(action: Action) -> Response:
    ids, form = request.form.getlist("id"), request.form
    if not ids:
        return go_to(way_back(), _NONE_SELECTED)
    effects = admin().sweeps.side_effects(action, ids)
    asked = SideEffects(form.get("dependents", 0, int), are_final="are_final" in form)
    was_asked = "dependents" in form
    if effects.outgrow(asked) or (effects.overlaps and not was_asked):
        query = {"id": ids, "back": form.get("back"), "again": was_asked or None}
        return go_to(url_for("ui.actions.ask_about_selected", action=action, **query))
    if len(ids) > 1:
        return _report(action, admin().apply_to_ids(action, ids), len(ids), effects)
    # On its own, a task that is refused says why.
    if not admin().apply(action, ids[0]):
        return go_to(way_back(), "It is canceled as soon as a worker hears of this.")
    return _report(action, 1, 1, effects)


@pages.get(f"/ui/{_ACTION}/matching")
def ask_about_matching(action: Action) -> Response:
    wanted = read_fields(TaskFilter, request.args)
    return _ask_about(
        admin().sweeps.select(action, wanted),
        filters=as_query(wanted),
        of_group=admin().tasks(group=wanted.group, limit=1).tasks if wanted.group else [],
    )


@pages.post("/ui/answer")
def apply_to_matching() -> Response:
    sweeps = admin().sweeps
    selection = sweeps.take(request.form.get("token", ""))
    if sweeps.must_ask_again(selection):
        return _ask_about(selection)
    return _report(selection.action, sweeps.apply(selection), selection.total, selection.effects)


@pages.post("/ui/queues/<name>/pause")
def pause(name: str) -> Response:
    return go_to(way_back(), f"Paused the queue {admin().pause(name).name}.")


@pages.post("/ui/queues/<name>/resume")
def resume(name: str) -> Response:
    return go_to(way_back(), f"Resumed the queue {admin().resume(name).name}.")


def _ask(action: Action, **question: Any) -> Response:
    return page("confirm.html", action=action, back=way_back(), **question)


def _ask_about(selection: Selection, **more: Any) -> Response:
    return _ask(
        selection.action,
        counts=selection.counts,
        count=selection.total,
        effects=selection.effects,
        as_of=datetime.fromtimestamp(selection.as_of / 1000, UTC),
        examples=list(islice(chain(*selection.ids.values()), _EXAMPLES)),
        token=selection.total and admin().sweeps.keep(selection),
        **more,
    )


def _report(action: Action, count: int, of: int, effects: SideEffects) -> Response:
    notice = f"{PAST_TENSE[action]} {counted(count, 'task')}."
    if count < of:
        obstacles = "state, unique key or parent" if action == "retry" else "state"
        notice += f" Passed over {of - count:,} whose {obstacles} did not allow it."
    elif effects.dependents:
        notice += f" That also canceled {counted(effects.dependents, 'other task')}."
    return go_to(way_back(), notice)
