"""The health checks, which both processes serve to anyone."""

from flask import Blueprint, Response

from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.web.api.openapi import Operation, view_of
from workqueue.web.current import mounted
from workqueue.web.replies import json_reply

routes = Blueprint("health", __name__)
Health = view_of("Health", status=str)


def _stalled(reason: str) -> Response:
    return json_reply({"error": reason, "code": "stalled"}, 503)


@routes.get("/live")
@Operation({200: Health}, is_public=True)
def live() -> Response:
    """Whether the process answers, and a worker is not stuck. It needs no Redis."""
    stall = mounted().wq.find_stall()
    if stall and not stall.is_starting:
        return _stalled(stall.reason)
    return json_reply({"status": "ok"})


@routes.get("/ready")
@Operation({200: Health}, is_public=True)
def ready() -> Response:
    """Whether Redis answers too."""
    if stall := mounted().wq.find_stall():
        return _stalled(stall.reason)
    try:
        mounted().wq.store.check_server()
    except WorkQueueError:
        # No token is needed here, so it does not say where Redis is.
        return json_reply({"error": "Redis is unavailable", "code": RedisUnavailable.code}, 503)
    return json_reply({"status": "ok"})


@routes.get("/health")
@Operation({200: Health}, is_public=True)
def health() -> Response:
    """The same as /ready."""
    return ready()
