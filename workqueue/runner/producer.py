"""`workqueue producer` and `python producer.py`: serving the Flask app with Granian."""

import logging
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any

from granian.constants import HTTPModes, Interfaces, Loops
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server import Server

from workqueue.client.app import WorkQueue
from workqueue.errors import RedisUnavailable, WorkQueueError
from workqueue.runner.gateway import Gateway
from workqueue.runner.launch import Launch, refuse_unusable_redis
from workqueue.runner.ports import Reservation, refuse_open_door, url_of
from workqueue.runner.scripts import Script
from workqueue.runner.starter import flask_app
from workqueue.web.api.waiting import release_waiters
from workqueue.worker.outage import OutageLog
from workqueue.worker.parent_death import die_with_parent
from workqueue.worker.worker_signals import STOP

logger = logging.getLogger("workqueue")

# Out of the way: it can count idle connections, and the gateway limits requests itself.
_MAX_CONNECTIONS = 1_000_000
# A load balancer answers 502 if we close an idle connection just as it sends a request. Most of
# them close first, after 60 or 90 s.
_KEEP_ALIVE_SECONDS = 100
_STOP_SECONDS = 5
_LOOK_SECONDS = 1.0
_LOOKS_PER_SAMPLE = 20


def _load_in_child(launch: Launch) -> Gateway:
    die_with_parent()
    flask = launch.run("producer", partial(flask_app, "producer"))
    return Gateway(flask, on_start=_release_waiters_on_stop)


def _release_waiters_on_stop() -> None:
    """Granian has set its handlers by now. It ends the lifespan only after every request."""
    for number in STOP:
        signal.signal(number, partial(_release_waiters_before, signal.getsignal(number)))


def _release_waiters_before(handler: Any, *arguments: object) -> None:
    release_waiters()
    handler(*arguments)


def _migrate(app: WorkQueue) -> None:
    """If that cannot be done now, the first worker that can will do it."""
    with suppress(WorkQueueError):
        while (outcome := app.store.migration.step()) in ("more", "dead_workers"):
            time.sleep(0 if outcome == "more" else _LOOK_SECONDS)


def _watch_redis(app: WorkQueue) -> None:
    """Report outages once for all server processes, and chart the depth when no worker does."""
    outage = OutageLog(app)
    while True:
        for look in range(_LOOKS_PER_SAMPLE):
            with suppress(WorkQueueError):
                try:
                    if look == 0:
                        app.admin.activity(0)  # which takes a sample of the depth
                    else:
                        app.store.check_server()
                except RedisUnavailable as error:
                    outage.begin(error)
                else:
                    outage.end()
            time.sleep(_LOOK_SECONDS)


def produce(launch: Launch, app: WorkQueue, script: Script | None) -> None:
    settings = app.settings
    refuse_unusable_redis(app)
    refuse_open_door(flask_app("producer", app, script))
    reservation = Reservation(settings, settings.port_producer, "PORT_PRODUCER")
    server = Server(
        "workqueue",
        address=reservation.address,
        port=settings.port_producer,
        interface=Interfaces.ASGI,
        loop=Loops.asyncio,  # whatever other loops are installed
        http=HTTPModes.http1,
        # Granian's wait for headers starts when the last reply ends, so it is the idle time too.
        http1_settings=HTTP1Settings(header_read_timeout=_KEEP_ALIVE_SECONDS * 1000),
        websockets=False,
        workers=settings.http_processes,
        backpressure=_MAX_CONNECTIONS,
        backlog=4096,
        respawn_failed_workers=True,
        workers_kill_timeout=_STOP_SECONDS,
        log_level=LogLevels.error,
    )

    def watch() -> None:
        reservation.keep_until_listening()
        logger.info("Producer listening on %s", url_of(settings, settings.port_producer))
        _migrate(app)
        _watch_redis(app)

    # Not sooner, since Granian first tries the port by listening on it for a moment.
    server.on_startup(threading.Thread(target=watch, name="redis-watch", daemon=True).start)
    server.serve(target_loader=partial(_load_in_child, launch.for_child()), wrap_loader=False)
