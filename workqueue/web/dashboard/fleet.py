"""Workers and schedules."""

from flask import Blueprint, Response, request

from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.frame import go_to, page

pages = Blueprint("fleet", __name__)

_RUN_NOTICES = {
    "enqueued": "Enqueued a run of {}.",
    "just_enqueued": "This run of {} was enqueued a moment ago, so there is no second one.",
    "overlap": "Nothing was enqueued: this run of {} has not ended.",
    "duplicate": "Nothing was enqueued: this task has the unique key of {}.",
}


@pages.get("/ui/workers")
def workers() -> Response:
    return page("workers.html")


@pages.get("/ui/schedules")
def schedules() -> Response:
    return page("schedules.html", schedules=admin().schedules.all())


@pages.post("/ui/schedules/run")
def run_now() -> Response:
    name = request.form.get("name", "")
    run = admin().schedules.run_now(name)
    task_page = url_for("ui.tasks.one", task_id=run.task_id)
    return go_to(task_page, _RUN_NOTICES[run.outcome].format(name))
