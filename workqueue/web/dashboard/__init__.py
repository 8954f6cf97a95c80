"""The dashboard: pages made on the server, which call the operator's actions."""

from flask import Blueprint

from workqueue.web.dashboard import actions, enqueue, fleet, guard, limits, login, overview, tasks

dashboard = Blueprint("ui", __name__, static_folder="static", static_url_path="/ui/static")
guard.protect(dashboard)
for _module in (overview, tasks, actions, fleet, limits, enqueue, login):
    dashboard.register_blueprint(_module.pages)
dashboard.register_blueprint(limits.edits)
