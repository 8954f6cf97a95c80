"""The health checks, which both processes serve to anyone."""

from flask import Blueprint, Response

from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.web.api.openapi import Operation, view_of
from workqueue.web.current import admin
from workqueue.web.replies import json_reply

routes = Blueprint("health", __name__)
Health = view_of("Health", status=str)


@routes.get("/live")
@Operation({200: Health}, is_public=True)
def live() -> Response:
    """Whether the process answers. It needs no Redis."""
    return json_reply({"status": "ok"})


@routes.get("/ready")
@Operation({200: Health}, is_public=True)
def ready() -> Response:
    """Whether Redis answers."""
    try:
        admin().ping()
    except WorkQueueError:
        # No token is needed here, so it does not say where Redis is.
        return json_reply({"error": "Redis is unavailable", "code": RedisUnavailable.code}, 503)
    return json_reply({"status": "ok"})


@routes.get("/health")
@Operation({200: Health}, is_public=True)
def health() -> Response:
    """The same as /ready."""
    return ready()
