"""What every page shares: the state of the fleet, the notice after an action, and the way back."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote, urlencode

from flask import Response, current_app, g, make_response, redirect, render_template, request
from werkzeug.exceptions import RequestEntityTooLarge

from workqueue.errors import RedisUnavailable
from workqueue.model.task import STATES, State
from workqueue.model.text import shorten
from workqueue.model.views import QueueStats, WorkerInfo
from workqueue.web.routing import Service

SERVICE_KEY = "workqueue"

_NOTICE_COOKIE = "workqueue_notice"
_NOTICE_SECONDS = 30
_MAX_NOTICE = 300
_OWN_PAGE = re.compile(r"/((ui/|\?)[!-~]*)?")


@dataclass(frozen=True)
class Snapshot:
    """`now` is Redis's time, so that ages are right whatever this host's clock says."""

    now: datetime
    queues: list[QueueStats]
    workers: list[WorkerInfo]

    def count(self, state: State | None, queue: str | None = None) -> int:
        """None stands for every state, or every queue."""
        return sum(
            getattr(stats, counted)
            for stats in self.queues
            if queue in (None, stats.name)
            for counted in ((state,) if state else STATES)
        )

    def workers_on(self, queue: str) -> int:
        return sum(queue in worker.queues and not worker.stopping for worker in self.workers)

    @property
    def stranded(self) -> dict[str, int]:
        """How many tasks wait on each queue that no worker takes from."""
        waiting = {each.name: each.pending + each.retry + each.scheduled for each in self.queues}
        return {name: n for name, n in waiting.items() if n and not self.workers_on(name)}


def service() -> Service:
    mounted: Service = current_app.extensions[SERVICE_KEY]
    return mounted


def snapshot() -> Snapshot:
    if "snapshot" not in g:
        admin = service().admin
        g.snapshot = Snapshot(admin.now(), admin.queue_stats(), admin.workers())
    taken: Snapshot = g.snapshot
    return taken


def bare_page(template: str, status: int = 200, **values: Any) -> Response:
    """A page that asks Redis nothing, and so tells a stranger nothing."""
    # A refresh in another tab must not use up the notice.
    is_refresh = "X-Refresh" in request.headers
    notice = "" if is_refresh else unquote(request.cookies.get(_NOTICE_COOKIE, ""))
    settings = service().settings
    html = render_template(
        template,
        notice=notice,
        here=_here(),
        can_act=not settings.read_only,
        has_login=settings.api_token is not None,
        **values,
    )
    response = make_response(html, status)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE)
    return response


def page(template: str, status: int = 200, **values: Any) -> Response:
    return bare_page(template, status, fleet=snapshot(), **values)


def page_despite_outage(template: str, status: int = 200, **values: Any) -> Response:
    try:
        return page(template, status, **values)
    except RedisUnavailable as outage:
        return bare_page(template, 503, outage=outage, **values)


def go_to(url: str, notice: str = "") -> Response:
    response = make_response(redirect(url, 303))
    if notice:
        text = quote(shorten(notice, _MAX_NOTICE))
        response.set_cookie(_NOTICE_COOKIE, text, _NOTICE_SECONDS, httponly=True, samesite="Strict")
    return response


def way_back() -> str:
    """The page that a form or link came from. It can only be one of the dashboard's own."""
    try:
        back = request.values.get("back", "")
    except RequestEntityTooLarge:
        back = ""
    return request.script_root + (back if _OWN_PAGE.fullmatch(back) else "/")


def _here() -> str:
    if request.method == "POST":
        return way_back().removeprefix(request.script_root)
    query = urlencode(list(request.args.items(multi=True)))
    return f"{quote(request.path)}?{query}".removesuffix("?")
