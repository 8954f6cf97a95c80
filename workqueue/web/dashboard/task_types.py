"""Each type's rate, failures and times."""

from flask import Blueprint, Response, request

from workqueue.admin import SpanQuery
from workqueue.web.current import admin
from workqueue.web.dashboard.charts import SPANS
from workqueue.web.dashboard.forms import read_fields
from workqueue.web.dashboard.frame import page

pages = Blueprint("types", __name__)


@pages.get("/ui/types")
def listing() -> Response:
    span, wanted = read_fields(SpanQuery, request.args).span, request.args.get("type")
    types = admin().types(span, series=True)
    return page(
        "types.html",
        span=span,
        scale=SPANS[span],
        types=types,
        wanted=wanted,
        charted=next((each for each in types if wanted in (None, each.type)), None),
    )
