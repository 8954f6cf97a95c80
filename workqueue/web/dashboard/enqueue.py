"""The form that enqueues a task."""

import re
from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, request

from workqueue.client.submit import TaskRequest, submit
from workqueue.errors import (
    Conflict,
    InvalidInput,
    NotReplicated,
    RedisFull,
    RedisUnavailable,
    TaskNotFound,
)
from workqueue.model.jsontext import read_json
from workqueue.model.options import OPTIONS
from workqueue.model.task import TaskSpec
from workqueue.model.text import digest
from workqueue.store import NewTask
from workqueue.web.current import admin, mounted, url_for
from workqueue.web.dashboard.forms import filled_in
from workqueue.web.dashboard.frame import bare_page, go_to, page_despite_outage
from workqueue.web.replies import status_of

pages = Blueprint("enqueue", __name__)


@pages.get("/ui/enqueue")
def form() -> Response:
    return page_despite_outage("enqueue.html")


@pages.post("/ui/enqueue")
def send() -> Response:
    typed = filled_in(request.form, TaskSpec.model_fields)
    try:
        task_id, notice = _enqueue_once(typed)
    except (RedisFull, NotReplicated) as error:
        return page_despite_outage("enqueue.html", status_of(error), refusal=error)
    except RedisUnavailable as error:
        return bare_page("enqueue.html", status_of(error), outage=error, refusal=error)
    except (InvalidInput, Conflict) as error:
        return page_despite_outage(
            "enqueue.html",
            status_of(error),
            problem=error,
            faulty=_field_named_in(str(error), typed),
        )
    return go_to(url_for("ui.tasks.one", task_id=task_id), notice)


def _enqueue_once(typed: dict[str, str]) -> tuple[str, str]:
    """The task's id follows from the form's nonce and text, so a second submit makes no other."""
    task, nonce = _read_task(typed), request.form.get("nonce")
    own_id = digest(ascii([nonce, typed])) if nonce and "id" not in typed else None

    def name_task(prepared: list[NewTask]) -> None:
        prepared[0].id = own_id or prepared[0].id

    if own_id:
        with suppress(TaskNotFound):
            return admin().get(own_id).id, "That form was sent before, and made this task."
    enqueued = submit(mounted().wq, [task], before_storing=name_task)
    if enqueued.created:
        return enqueued.ids[0], "Enqueued."
    if "debounce" in typed:
        return enqueued.ids[0], "This task was waiting already, and now has the new payload."
    return enqueued.ids[0], "This task has that id or unique key already."


def _read_task(typed: dict[str, str]) -> TaskRequest:
    fields: dict[str, Any] = {
        name: OPTIONS[name].from_text(text, name) if name in OPTIONS else text
        for name, text in typed.items()
    }
    if "payload" in fields:
        fields["payload"] = read_json(fields["payload"], "payload")
    return TaskRequest.parse(fields)


def _field_named_in(message: str, typed: dict[str, str]) -> str:
    """The application's own checks name no field, and are about the payload."""
    names = (word for word in re.findall(r"\w+", message) if word in (*typed, "payload"))
    return next(names, "payload") if "type" in typed else "type"
