"""The dashboard: pages made on the server, which call the operator's actions."""

from flask import Blueprint, Flask

from workqueue.model.options import OPTIONS, shown_options
from workqueue.web.dashboard import actions, enqueue, fleet, guard, login, overview, tasks
from workqueue.web.dashboard.frame import SERVICE_KEY
from workqueue.web.dashboard.wording import FILTERS
from workqueue.web.routing import Service


def mount_dashboard(flask: Flask, service: Service) -> None:
    flask.extensions[SERVICE_KEY] = service
    flask.jinja_env.filters.update(FILTERS)
    flask.jinja_env.globals.update(options=OPTIONS, shown_options=shown_options)
    flask.jinja_env.trim_blocks = flask.jinja_env.lstrip_blocks = True
    dashboard = Blueprint(
        "ui",
        __name__,
        template_folder="templates",
        static_folder="static",
        static_url_path="/ui/static",
    )
    guard.protect(dashboard)
    for module in (overview, tasks, actions, fleet, enqueue, login):
        dashboard.register_blueprint(module.pages)
    flask.register_blueprint(dashboard)
