"""The health checks, which both processes serve to anyone."""

from flask import Response

from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.model.views import View
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service

routes = Routes()


class Health(View):
    status: str = "ok"


@routes.add(Route("GET", "/live", {200: Health}, is_public=True))
def live(_: Service) -> Response:
    """Whether the process answers. It needs no Redis."""
    return json_reply(Health())


@routes.add(Route("GET", "/ready", {200: Health}, is_public=True))
def ready(service: Service) -> Response:
    """Whether Redis answers."""
    try:
        service.admin.ping()
    except WorkQueueError:
        # No token is needed here, so it does not say where Redis is.
        return json_reply({"error": "Redis is unavailable", "code": RedisUnavailable.code}, 503)
    return json_reply(Health())


@routes.add(Route("GET", "/health", {200: Health}, is_public=True))
def health(service: Service) -> Response:
    """The same as /ready."""
    return ready(service)
