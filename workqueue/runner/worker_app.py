"""The worker's small Flask app."""

import logging
import threading
from collections.abc import Callable

from flask import Response
from werkzeug.serving import make_server

from workqueue.client.app import WorkQueue
from workqueue.model.counters import Reading
from workqueue.runner.ports import listen
from workqueue.web import health
from workqueue.web.prometheus import prometheus_reply, worker_metrics
from workqueue.web.replies import json_reply
from workqueue.web.routing import Route, Routes, Service, make_flask


def serve_metrics(app: WorkQueue, port: int, read_counters: Callable[[], Reading]) -> None:
    """Serves on a daemon thread for as long as the process lives."""
    routes = Routes()

    @routes.add(Route("GET", "/metrics", {200: None}))
    def metrics(service: Service) -> Response:
        # The counts first: a task is counted after it has left the queue.
        counts = read_counters().values()
        queues = service.admin.queue_stats(with_ages=False)
        return json_reply(
            {
                "total_jobs_in_queue": sum(queue.pending for queue in queues),
                "jobs_done": sum(each.done for each in counts),
                "jobs_failed": sum(each.failed for each in counts),
            }
        )

    @routes.add(Route("GET", "/metrics/prometheus", {200: None}))
    def prometheus(_: Service) -> Response:
        return prometheus_reply(worker_metrics(read_counters()))

    flask = make_flask(Service(app), routes, health.routes)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    with listen(app.settings, port, "PORT_WORKER") as listener:
        server = make_server(app.settings.host, port, flask, threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
