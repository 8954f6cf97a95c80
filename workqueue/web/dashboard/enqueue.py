"""The form that enqueues a task."""

from typing import Any

from flask import Blueprint, Response, request, url_for

from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.model.jsontext import read_json
from workqueue.model.task import TaskSpec
from workqueue.web.dashboard.forms import filled_in
from workqueue.web.dashboard.frame import bare_page, go_to, page, service, snapshot
from workqueue.web.replies import status_of

pages = Blueprint("enqueue", __name__)

_JSON_FIELDS = ("payload", "metadata")


@pages.get("/ui/enqueue")
def form() -> Response:
    return page("enqueue.html", types=known_types())


@pages.post("/ui/enqueue")
def submit() -> Response:
    app = service().app
    try:
        spec = _read_spec()
        service().check(spec.type, spec.payload)
        enqueued = app.store.tasks.enqueue_one(app.draft(spec))
    except RedisUnavailable as error:
        return bare_page("enqueue.html", status_of(error), problem=error)
    except WorkQueueError as error:
        return page("enqueue.html", status_of(error), problem=error, types=known_types())
    notice = "Enqueued." if enqueued.created else "This task has that id or unique key already."
    return go_to(url_for("ui.tasks.one", task_id=enqueued.ids[0]), notice)


def known_types() -> list[str]:
    of_workers = {task_type for worker in snapshot().workers for task_type in worker.types}
    return sorted(of_workers | service().app.registry.handlers.keys())


def _read_spec() -> TaskSpec:
    fields: dict[str, Any] = filled_in(request.form, TaskSpec.model_fields)
    for name in _JSON_FIELDS:
        if name in fields:
            fields[name] = read_json(fields[name].encode(), name)
    if "depends_on" in fields:
        fields["depends_on"] = fields["depends_on"].replace(",", " ").split()
    return TaskSpec.parse(fields)
