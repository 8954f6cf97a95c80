"""JSON replies, and the status that each error gets."""

from typing import Any

import pydantic_core
from flask import Response, request
from pydantic import Field
from werkzeug.exceptions import HTTPException

from workqueue import errors
from workqueue.model.text import shorten
from workqueue.model.views import View

_MAX_ERROR = 4000
_STATUSES: tuple[tuple[type[errors.WorkQueueError], int], ...] = (
    (errors.TooLarge, 413),
    (errors.InvalidInput, 400),
    (errors.NotFound, 404),
    (errors.Conflict, 409),
    (errors.ScriptError, 500),
)


class Error(View):
    error: str
    code: str
    ids: list[str] | None = Field(None, description="Tasks that may exist despite the error.")


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = pydantic_core.to_json(content) + b"\n"
    return Response(body, status, headers, content_type="application/json")


def status_of(error: errors.WorkQueueError, *, without_redis: int = 503) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), without_redis)


def error_reply(error: errors.WorkQueueError, *, without_redis: int = 503) -> Response:
    content: dict[str, Any] = {"error": shorten(str(error), _MAX_ERROR), "code": error.code}
    if isinstance(error, errors.RedisUnavailable) and error.ids:
        content["ids"] = error.ids
    return json_reply(content, status_of(error, without_redis=without_redis))


def http_error_reply(error: HTTPException) -> Response:
    headers = {name: value for name, value in error.get_headers() if name == "Allow"}
    if error.code == 401:
        headers["WWW-Authenticate"] = "Bearer"
    code = error.name.lower().replace(" ", "_")
    cause = error.description
    if error is request.routing_exception:
        cause = f"there is no route {request.method} {shorten(request.path, 200)}"
    return json_reply({"error": cause, "code": code}, error.code or 500, headers)
