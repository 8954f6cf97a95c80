"""The producer's Flask app."""

from functools import cache

from flask import Flask, Response

from workqueue.client.app import WorkQueue
from workqueue.client.registry import CheckTask
from workqueue.web import fleet_routes, health, task_routes
from workqueue.web.dashboard import mount_dashboard
from workqueue.web.openapi import openapi_document
from workqueue.web.prometheus import fleet_metrics, prometheus_reply
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service, make_flask

_DOCUMENTED = (task_routes.routes, fleet_routes.routes, health.routes)
_routes = Routes()


@_routes.add(Route("GET", "/openapi.json", {200: None}))
def openapi(service: Service) -> Response:
    return json_reply(_document(service))


@_routes.add(Route("GET", "/metrics/prometheus", {200: None}))
def prometheus(service: Service) -> Response:
    return prometheus_reply(fleet_metrics(service.admin))


@cache
def _document(service: Service) -> object:
    return openapi_document(service.app, _DOCUMENTED)


def create_producer(app: WorkQueue, check_task: CheckTask | None = None) -> Flask:
    """`check_task(task_type, payload)` refuses a task by raising ValueError."""
    app.registry.check_task = check_task
    service = Service(app)
    flask = make_flask(service, *_DOCUMENTED, _routes)
    mount_dashboard(flask, service)
    return flask
