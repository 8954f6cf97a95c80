"""Trading the token for a cookie. It is signed with the token, so any process can check it."""

import hmac
import re
import time

from flask import Blueprint, Response, request, url_for

from workqueue.web.access import is_token
from workqueue.web.dashboard.frame import bare_page, go_to, service, way_back

pages = Blueprint("login", __name__)

_LOGIN_SECONDS = 30 * 24 * 3600


def is_logged_in() -> bool:
    cookie = request.cookies.get(_cookie_name(), "")
    expires = cookie.partition(".")[0]
    return hmac.compare_digest(cookie.encode(), _signed(expires).encode()) and (
        int(expires) > time.time()
    )


def ask_for_token(*, was_wrong: bool = False) -> Response:
    response = bare_page("login.html", 401, was_wrong=was_wrong)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


@pages.get("/ui/login")
def to_home() -> Response:
    """Any page shows the form when it is needed."""
    return go_to(url_for("ui.overview.home"))


@pages.post("/ui/login")
def log_in() -> Response:
    if not is_token(service().settings, request.form.get("token", "")):
        return ask_for_token(was_wrong=True)
    response = go_to(way_back())
    # Lax, not Strict, so that the link in an alert opens the page. Behind a proxy that ends
    # TLS, only the Origin tells that the browser uses HTTPS.
    response.set_cookie(
        _cookie_name(),
        _signed(str(int(time.time()) + _LOGIN_SECONDS)),
        _LOGIN_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=request.is_secure or (request.origin or "").startswith("https:"),
    )
    return response


@pages.post("/ui/logout")
def log_out() -> Response:
    response = to_home()
    response.delete_cookie(_cookie_name())
    return response


def _cookie_name() -> str:
    """Browsers share cookies between the ports of a host, so two dashboards need two names."""
    return "workqueue_login_" + re.sub(r"\W", "_", request.host, flags=re.ASCII)


def _signed(expires: str) -> str:
    token = service().settings.api_token
    assert token is not None
    signature = hmac.new(token.get_secret_value().encode(), f"login {expires}".encode(), "sha256")
    return f"{expires}.{signature.hexdigest()}"
