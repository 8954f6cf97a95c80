"""The limits, and the form that changes one."""

from flask import Blueprint, Response, request

from workqueue.errors import InvalidInput
from workqueue.web.current import admin, mounted, url_for
from workqueue.web.dashboard.frame import go_to, page

pages = Blueprint("limits", __name__)
edits = Blueprint("limit_edits", __name__)

_FIGURES = ("rate_limit", "max_running")


@pages.get("/ui/limits")
def listing() -> Response:
    return page("limits.html", limits=admin().limits.all())


@edits.get("/ui/limits/edit")
def form(problem: InvalidInput | None = None) -> Response:
    """With `value` in the address, even an empty one, it is for one value of the limit's key."""
    limit, value = admin().limits.named(request.values.get("name", "")), request.values.get("value")
    return page("limit.html", 400 if problem else 200, limit=limit, value=value, problem=problem)


@edits.post("/ui/limits/edit")
def save() -> Response:
    name, value = admin().limits.named(request.form.get("name", "")).name, request.form.get("value")
    figures = {field: request.form.get(field, "").strip() or None for field in _FIGURES}
    try:
        spec = admin().limits.changed(name, figures, value=value)
        mounted().wq.registry.check_override(name, spec)
        admin().limits.put(name, spec, value=value)
    except InvalidInput as error:
        return form(error)
    return _back_to_limits("Changed", name, value)


@edits.post("/ui/limits/reset")
def reset() -> Response:
    name, value = request.form.get("name", ""), request.form.get("value")
    admin().limits.delete(name, value=value)
    deed = "Ended the pause of" if "pause" in request.form else "Removed what was set on"
    return _back_to_limits(deed, name, value)


def _back_to_limits(deed: str, name: str, value: str | None) -> Response:
    subject = name if value is None else f"{name} for {value}"
    return go_to(url_for("ui.limits.listing"), f"{deed} the limit {subject}.")
