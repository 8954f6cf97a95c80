"""Who may see and do what, the headers that confine a page, and errors shown as pages."""

from flask import Blueprint, Response, request
from werkzeug import Response as BaseResponse
from werkzeug.exceptions import Forbidden, HTTPException, NotFound, RequestEntityTooLarge
from werkzeug.http import HTTP_STATUS_CODES

from workqueue.errors import RedisFull, RedisUnavailable, SetupError, WorkQueueError
from workqueue.model.jsontext import MAX_BYTES
from workqueue.web.access import admit, has_bearer_token, refuse_other_sites
from workqueue.web.current import mounted
from workqueue.web.dashboard import actions, enqueue, limits, login
from workqueue.web.dashboard.frame import bare_page, page_despite_outage
from workqueue.web.replies import error_reply, handle_errors, status_of

# A form spells a byte with up to three characters.
_MAX_FORM_BYTES = 4 * MAX_BYTES
_FOR_ACTING = (actions.pages, enqueue.pages, limits.edits)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def protect(dashboard: Blueprint) -> None:
    dashboard.before_request(_admit)
    dashboard.after_request(_confine)
    handle_errors(dashboard, _show_error)
    dashboard.add_url_rule("/ui/<path:path>", view_func=_no_such_page)


def _admit() -> BaseResponse | None:
    mount = mounted()
    request.max_content_length = request.max_form_memory_size = _MAX_FORM_BYTES
    refuse_other_sites(mount)
    if not mount.has_login:
        if refusal := admit(mount):
            return refusal
    elif not (
        _is_static() or _is_in(login.pages) or has_bearer_token(mount) or login.is_logged_in()
    ):
        return login.ask_for_token()
    is_for_acting = request.method == "POST" or any(map(_is_in, _FOR_ACTING))
    if mount.wq.settings.read_only and is_for_acting and not _is_in(login.pages):
        raise Forbidden("this dashboard is read-only, because WORKQUEUE_READ_ONLY is set")
    return None


def _is_in(pages: Blueprint) -> bool:
    return request.blueprint == f"{mounted().name}.ui.{pages.name}"


def _is_static() -> bool:
    return request.endpoint == f"{mounted().name}.ui.static"


def _confine(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if not _is_static():
        response.headers["Cache-Control"] = "no-store"
    return response


def _no_such_page(path: str) -> Response:
    raise NotFound("the dashboard has no such page")


def _show_error(error: WorkQueueError | HTTPException) -> Response:
    if isinstance(error, HTTPException):
        problem = error.description
        if isinstance(error, RequestEntityTooLarge):
            problem = "the form is too large; a payload may have up to 1 MiB"
        return bare_page("error.html", error.code or 500, heading=error.name, problem=problem)
    if isinstance(error, SetupError):  # a page needs the settings too
        return error_reply(error)
    if isinstance(error, RedisUnavailable) and not isinstance(error, RedisFull):
        return bare_page("away.html", 503, outage=error)
    status = status_of(error)
    return page_despite_outage(
        "error.html", status, heading=HTTP_STATUS_CODES[status], problem=str(error)
    )
