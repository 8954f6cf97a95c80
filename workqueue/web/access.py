"""Who may ask. With a token, whoever shows it; without one, programs on this machine."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from werkzeug.exceptions import Forbidden, Unauthorized

from workqueue.errors import SetupError
from workqueue.settings import Settings

Environ = Mapping[str, Any]

_PORT = re.compile(r":\d*$")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def _names_this_machine(host_header: str) -> bool:
    return is_loopback(_PORT.sub("", host_header))


def refuse_open_door(settings: Settings) -> None:
    if settings.api_token is None and not is_loopback(settings.host):
        raise SetupError(
            f"bad setting: WORKQUEUE_HOST is {settings.host}, which other machines can reach, "
            "so WORKQUEUE_API_TOKEN must be set"
        )


def is_token(settings: Settings, offered: str) -> bool:
    token = settings.api_token
    return token is not None and hmac.compare_digest(
        offered.strip().encode(), token.get_secret_value().encode()
    )


def has_bearer_token(settings: Settings, environ: Environ) -> bool:
    scheme, _, offered = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    # WSGI hands over a header's bytes as Latin-1.
    offered = offered.encode("latin-1", "replace").decode(errors="replace")
    return scheme.lower() == "bearer" and is_token(settings, offered)


def refuse_foreign_host(environ: Environ) -> None:
    """A page can point its own host name at 127.0.0.1, but the Host header gives it away."""
    if not _names_this_machine(environ.get("HTTP_HOST", "localhost")):
        raise Forbidden("the Host header must name this machine unless WORKQUEUE_API_TOKEN is set")


def refuse_other_sites(environ: Environ) -> None:
    origin, site = environ.get("HTTP_ORIGIN"), environ.get("HTTP_SEC_FETCH_SITE")
    if site == "same-origin":
        return
    is_foreign = origin is not None and origin.partition("://")[2] != environ.get("HTTP_HOST")
    if is_foreign or (
        site not in (None, "none") and environ["REQUEST_METHOD"] not in _SAFE_METHODS
    ):
        raise Forbidden("requests from another Origin are refused")


def check_access(settings: Settings, environ: Environ) -> None:
    if settings.api_token is None:
        refuse_foreign_host(environ)
        refuse_other_sites(environ)
    elif not has_bearer_token(settings, environ):
        raise Unauthorized("send the API token in the header `Authorization: Bearer TOKEN`")
