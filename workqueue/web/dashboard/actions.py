"""What the buttons do, and the page that asks before a sweeping or final step."""

from itertools import chain, islice

from flask import Blueprint, Response, request

from workqueue.admin import PAST_TENSE, STATES_FOR, Action, TaskFilter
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
    dependents = admin().sweeps.count_dependents(action, ids)
    return page(
        "confirm.html",
        action=action,
        ids=ids,
        count=len(ids),
        dependents=dependents,
        back=way_back(),
    )


@pages.post(_SELECTED)
def apply_to_selected(action: Action) -> Response:
    ids = request.form.getlist("id")
    if not ids:
        return go_to(way_back(), _NONE_SELECTED)
    if "was_asked" not in request.form and admin().sweeps.count_dependents(action, ids):
        back = request.form.get("back")
        return go_to(url_for("ui.actions.ask_about_selected", action=action, id=ids, back=back))
    if len(ids) > 1:
        return _report(action, admin().apply_to_ids(action, ids), len(ids))
    # On its own, a task that is refused says why.
    if not admin().apply(action, ids[0]):
        return go_to(way_back(), "Its worker has been told to cancel it.")
    return _report(action, 1, 1)


@pages.get(f"/ui/{_ACTION}/matching")
def ask_about_matching(action: Action) -> Response:
    wanted = read_fields(TaskFilter, request.args)
    selection = admin().sweeps.select(action, wanted)
    return page(
        "confirm.html",
        action=action,
        filters=as_query(wanted),
        counts=selection.counts,
        count=selection.total,
        dependents=selection.dependents,
        examples=list(islice(chain(*selection.ids.values()), _EXAMPLES)),
        of_group=admin().tasks(group=wanted.group, limit=1).tasks if wanted.group else [],
        token=selection.total and admin().sweeps.keep(selection),
        back=way_back(),
    )


@pages.post("/ui/answer")
def apply_to_matching() -> Response:
    selection = admin().sweeps.take(request.form.get("token", ""))
    return _report(selection.action, admin().sweeps.apply(selection), selection.total)


@pages.post("/ui/queues/<name>/pause")
def pause(name: str) -> Response:
    return go_to(way_back(), f"Paused the queue {admin().pause(name).name}.")


@pages.post("/ui/queues/<name>/resume")
def resume(name: str) -> Response:
    return go_to(way_back(), f"Resumed the queue {admin().resume(name).name}.")


def _report(action: Action, count: int, of: int) -> Response:
    rest = f" Passed over {of - count:,} whose state did not allow it." if count < of else ""
    return go_to(way_back(), f"{PAST_TENSE[action]} {counted(count, 'task')}.{rest}")
