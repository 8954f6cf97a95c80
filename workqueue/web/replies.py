"""JSON replies, and the status that each error gets."""

from collections.abc import Callable
from typing import Any

import pydantic_core
from flask import Blueprint, Response, make_response, request
from pydantic import BaseModel, Field
from werkzeug.exceptions import HTTPException

from workqueue import errors
from workqueue.model.text import shorten

_MAX_ERROR = 4000
_STATUSES: tuple[tuple[type[errors.WorkQueueError], int], ...] = (
    (errors.TooLarge, 413),
    (errors.InvalidInput, 400),
    (errors.NotFound, 404),
    (errors.Conflict, 409),
    (errors.ScriptError, 500),
)


class Error(BaseModel):
    error: str
    code: str
    ids: list[str] | None = Field(None, description="Tasks that may exist despite the error.")


def json_reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    body = pydantic_core.to_json(content) + b"\n"
    return Response(body, status, headers, content_type="application/json")


def status_of(error: errors.WorkQueueError, *, without_redis: int = 503) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), without_redis)


def error_reply(
    error: errors.WorkQueueError | HTTPException, *, without_redis: int = 503
) -> Response:
    if isinstance(error, HTTPException):
        return _http_error_reply(error)
    content: dict[str, Any] = {"error": shorten(str(error), _MAX_ERROR), "code": error.code}
    if isinstance(error, errors.RedisUnavailable) and error.ids:
        content["ids"] = error.ids
    return json_reply(content, status_of(error, without_redis=without_redis))


def _http_error_reply(error: HTTPException) -> Response:
    if error.code is None or error.code < 400:  # as from abort(redirect(...))
        return make_response(error.get_response())
    headers = {name: value for name, value in error.get_headers() if name == "Allow"}
    if error.code == 401:
        headers["WWW-Authenticate"] = "Bearer"
    cause = error.description
    if error is request.routing_exception:
        cause = f"there is no route {request.method} {shorten(request.path, 200)}"
        cause += f"; that path takes {headers['Allow']}" if "Allow" in headers else ""
    return json_reply(
        {"error": cause, "code": error.name.lower().replace(" ", "_")}, error.code, headers
    )


def handle_errors(blueprint: Blueprint, show: Callable[[Any], Response]) -> None:
    """Each status is named, since Flask prefers the app's handler for one to ours for them all."""
    for kind in (errors.WorkQueueError, HTTPException, 400, 401, 403, 404, 413, 500):
        blueprint.register_error_handler(kind, show)
