"""Workers, schedules and limits."""

from flask import Blueprint, Response, request

from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.frame import go_to, page

pages = Blueprint("fleet", __name__)


@pages.get("/ui/workers")
def workers() -> Response:
    return page("workers.html")


@pages.get("/ui/schedules")
def schedules() -> Response:
    return page("schedules.html", schedules=admin().schedules.all())


@pages.post("/ui/schedules/run")
def run_now() -> Response:
    name = request.form.get("name", "")
    task_id = admin().schedules.run_now(name)
    return go_to(url_for("ui.tasks.one", task_id=task_id), f"Enqueued a run of {name}.")


@pages.get("/ui/limits")
def limits() -> Response:
    return page("limits.html", limits=admin().limits.all())
