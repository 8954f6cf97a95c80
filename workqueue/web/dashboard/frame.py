"""What every page shares: the state of the fleet, the notice after an action, and the way back."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote, urlencode

from flask import Response, make_response, redirect, request
from jinja2 import Environment, PackageLoader
from werkzeug.exceptions import RequestEntityTooLarge

from workqueue.errors import RedisUnavailable, ScriptError
from workqueue.model.options import OPTIONS, shown_options
from workqueue.model.task import STATES, State
from workqueue.model.text import shorten
from workqueue.model.views import DeadWorker, QueueStats, WorkerInfo
from workqueue.web.current import admin, mounted, url_for
from workqueue.web.dashboard.charts import axis_top
from workqueue.web.dashboard.wording import FILTERS

_NOTICE_COOKIE = "workqueue_notice"
_NOTICE_SECONDS = 30
_MAX_NOTICE = 300
_OWN_PAGE = re.compile(r"/((ui/|\?)[!-~]*)?")
_SNAPSHOT_KEY = "workqueue.snapshot"

# Not the Flask app's own, which may have templates and filters of the same names.
_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_templates.filters.update(FILTERS)
_templates.globals.update(
    request=request,
    url_for=url_for,
    options=OPTIONS,
    shown_options=shown_options,
    axis_top=axis_top,
    new_nonce=secrets.token_hex,
)


@dataclass(frozen=True)
class Snapshot:
    """`now` is Redis's time, so that ages are right whatever this host's clock says."""

    now: datetime
    queues: list[QueueStats]
    workers: list[WorkerInfo]
    dead: list[DeadWorker]

    @property
    def lost(self) -> list[DeadWorker]:
        return [worker for worker in self.dead if not worker.is_recovered]

    def count(self, state: State | None, queue: str | None = None) -> int:
        """None stands for every state, or every queue."""
        return sum(
            getattr(stats, counted)
            for stats in self.queues
            if queue in (None, stats.name)
            for counted in ((state,) if state else STATES)
        )

    @property
    def types(self) -> list[str]:
        """Those that a live worker or this producer has a handler for."""
        of_workers = {*worker.types for worker in self.workers}
        return sorted(of_workers | mounted().wq.registry.handlers.keys())

    def workers_on(self, queue: str) -> int:
        return sum(queue in worker.queues and not worker.stopping for worker in self.workers)

    @property
    def stranded(self) -> dict[str, int]:
        """How many tasks wait on each queue that no worker takes from."""
        waiting = {each.name: each.pending + each.retry + each.scheduled for each in self.queues}
        return {name: n for name, n in waiting.items() if n and not self.workers_on(name)}


def snapshot() -> Snapshot:
    if _SNAPSHOT_KEY not in request.environ:
        queues, fleet = admin().queue_stats(), admin().fleet()
        request.environ[_SNAPSHOT_KEY] = Snapshot(admin().now(), queues, fleet.workers, fleet.dead)
    taken: Snapshot = request.environ[_SNAPSHOT_KEY]
    return taken


def cookie_path() -> str:
    return mounted().root or "/"


def bare_page(template: str, status: int = 200, **values: Any) -> Response:
    """A page that asks Redis nothing, and so tells a stranger nothing."""
    # A refresh in another tab must not use up the notice.
    is_refresh = "X-Refresh" in request.headers
    notice = "" if is_refresh else unquote(request.cookies.get(_NOTICE_COOKIE, ""))
    html = _templates.get_template(template).render(
        root=mounted().root,
        notice=notice,
        here=_here(),
        can_act=not mounted().wq.settings.read_only,
        has_login=mounted().has_login,
        **values,
    )
    response = make_response(html, status)
    if notice:
        response.delete_cookie(_NOTICE_COOKIE, cookie_path())
    return response


def page(template: str, status: int = 200, **values: Any) -> Response:
    return bare_page(template, status, fleet=snapshot(), **values)


def page_despite_outage(template: str, status: int = 200, **values: Any) -> Response:
    try:
        return page(template, status, **values)
    except (RedisUnavailable, ScriptError) as outage:
        return bare_page(template, 503, outage=outage, **values)


def go_to(url: str, notice: str = "") -> Response:
    response = make_response(redirect(url, 303))
    if notice:
        text = quote(shorten(notice, _MAX_NOTICE))
        response.set_cookie(
            _NOTICE_COOKIE,
            text,
            _NOTICE_SECONDS,
            path=cookie_path(),
            httponly=True,
            samesite="Strict",
        )
    return response


def way_back() -> str:
    """The page that a form or link came from. It can only be one of the dashboard's own."""
    try:
        back = request.values.get("back", "")
    except RequestEntityTooLarge:
        back = ""
    return mounted().root + (back if _OWN_PAGE.fullmatch(back) else "/")


def _here() -> str:
    if request.method == "POST":
        return way_back().removeprefix(mounted().root)
    query = urlencode(list(request.args.items(multi=True)))
    return f"{quote(request.path.removeprefix(mounted().prefix))}?{query}".removesuffix("?")
