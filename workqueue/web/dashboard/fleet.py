"""Workers, types and schedules."""

from flask import Blueprint, Response, request

from workqueue.admin import SpanQuery
from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.forms import read_fields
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


@pages.get("/ui/types")
def types() -> Response:
    span, wanted = read_fields(SpanQuery, request.args).span, request.args.get("type")
    types = admin().types(span, series=True)
    charted = next((each for each in types if wanted in (None, each.type)), None)
    return page("types.html", span=span, types=types, wanted=wanted, charted=charted)


@pages.get("/ui/schedules")
def schedules() -> Response:
    return page("schedules.html", schedules=admin().schedules.all())


@pages.post("/ui/schedules/run")
def run_now() -> Response:
    name = request.form.get("name", "")
    run = admin().schedules.run_now(name)
    task_page = url_for("ui.tasks.one", task_id=run.task_id)
    return go_to(task_page, _RUN_NOTICES[run.outcome].format(name))
