"""The first page, and the failures."""

from flask import Blueprint, Response, request
from pydantic import Field

from workqueue.admin import SpanQuery
from workqueue.model.counters import SPANS
from workqueue.model.validation import InputModel
from workqueue.web.current import admin, url_for
from workqueue.web.dashboard.charts import make_charts
from workqueue.web.dashboard.forms import read_fields
from workqueue.web.dashboard.frame import go_to, page, snapshot

pages = Blueprint("overview", __name__)

_GROUPS_ON_OVERVIEW = 3
_MAX_GROUPS = 500


class FailuresQuery(InputModel):
    limit: int = Field(50, ge=1, le=_MAX_GROUPS)


@pages.get("/")
def home() -> Response:
    span = read_fields(SpanQuery, request.args).span
    fleet, scale = snapshot(), SPANS[span]
    has_history = any(queue.total_done or queue.total_failed for queue in fleet.queues)
    return page(
        "overview.html",
        span=span,
        charts=make_charts(admin().activity(scale.slots * scale.slot_seconds // 60), scale),
        failures=admin().failure_groups(_GROUPS_ON_OVERVIEW),
        is_unused=not (has_history or fleet.count(None)),
    )


@pages.get("/ui/banners")
def banners() -> Response:
    """For the pages that must not change under their reader."""
    return page("base.html")


@pages.get("/ui/", strict_slashes=False)
def to_home() -> Response:
    return go_to(url_for("ui.overview.home"))


@pages.get("/ui/failures")
def failures() -> Response:
    limit = read_fields(FailuresQuery, request.args).limit
    return page(
        "failures.html",
        failures=admin().failure_groups(limit),
        trimmed=admin().history_stats().trimmed_failed,
        higher_limit=min(limit * 2, _MAX_GROUPS) if limit < _MAX_GROUPS else None,
    )
