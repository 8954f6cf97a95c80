"""The JSON routes, as blueprints: the producer's API, and a worker's small one."""

from flask import Blueprint, Response
from werkzeug.routing import BaseConverter

from workqueue.web.access import admit
from workqueue.web.api import fleet, health, tasks
from workqueue.web.api.openapi import openapi_document
from workqueue.web.api.prometheus import fleet_metrics, prometheus_reply, worker_metrics
from workqueue.web.current import admin, mounted
from workqueue.web.replies import error_reply, handle_errors, json_reply

__all__ = ["AnyText", "api", "health", "worker_api"]

api = Blueprint("api", __name__)
api.register_blueprint(tasks.routes)
api.register_blueprint(fleet.routes)
worker_api = Blueprint("api", __name__)

for guarded in (api, worker_api):
    guarded.before_request(lambda: admit(mounted()))
    handle_errors(guarded, error_reply)


class AnyText(BaseConverter):
    """A task's type may hold anything, slashes and line breaks included."""

    NAME = "workqueue_text"
    regex = "(?s:.+)"
    part_isolating = False


@api.get("/openapi.json")
def openapi() -> Response:
    return json_reply(openapi_document(mounted()))


@api.get("/metrics/prometheus")
def fleet_prometheus() -> Response:
    return prometheus_reply(fleet_metrics(admin()))


@worker_api.get("/metrics/prometheus")
def worker_prometheus() -> Response:
    return prometheus_reply(worker_metrics(mounted().wq.counters.read()))
