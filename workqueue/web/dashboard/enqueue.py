"""The form that enqueues a task."""

from typing import Any

from flask import Blueprint, Response, request

from workqueue.client.submit import TaskRequest, submit
from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.model.jsontext import read_json
from workqueue.model.options import OPTIONS
from workqueue.model.task import TaskSpec
from workqueue.web.current import mounted, url_for
from workqueue.web.dashboard.forms import filled_in
from workqueue.web.dashboard.frame import bare_page, go_to, page, snapshot
from workqueue.web.replies import status_of

pages = Blueprint("enqueue", __name__)


@pages.get("/ui/enqueue")
def form() -> Response:
    return page("enqueue.html", types=known_types())


@pages.post("/ui/enqueue")
def send() -> Response:
    try:
        enqueued = submit(mounted().wq, [_read_form()])
    except RedisUnavailable as error:
        return bare_page("enqueue.html", status_of(error), problem=error)
    except WorkQueueError as error:
        return page("enqueue.html", status_of(error), problem=error, types=known_types())
    notice = "Enqueued." if enqueued.created else "This task has that id or unique key already."
    if request.form.get("debounce", "").strip() and not enqueued.created:
        notice = "This task was waiting already, and now has the new payload."
    return go_to(url_for("ui.tasks.one", task_id=enqueued.ids[0]), notice)


def known_types() -> list[str]:
    of_workers = {task_type for worker in snapshot().workers for task_type in worker.types}
    return sorted(of_workers | mounted().wq.registry.handlers.keys())


def _read_form() -> TaskRequest:
    fields: dict[str, Any] = filled_in(request.form, TaskSpec.model_fields)
    fields |= {
        name: OPTIONS[name].from_text(text, name)
        for name, text in fields.items()
        if name in OPTIONS
    }
    if "payload" in fields:
        fields["payload"] = read_json(fields["payload"], "payload")
    return TaskRequest.parse(fields)
