"""Reading REDIS_URL and the TLS settings. docs/how-to/connect-to-redis.md lists the forms."""

import re
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from redis import RedisError
from redis.connection import AbstractConnection, Connection, parse_url

from workqueue.errors import SetupError
from workqueue.settings import Settings
from workqueue.store.redis.connection import make_connection

CONNECT_TIMEOUT = 2.0
REPLY_TIMEOUT = 3.0
_SCHEME = re.compile(r"(?:(?:redis|valkey)(s?)(?:\+(sentinel|cluster))?|(unix))")
_FORMS = (
    "redis://[user:password@]host[:port][/db], rediss://..., unix:///path, "
    "redis+sentinel://host:port,.../name or redis+cluster://host:port,... "
    "(percent-encode any / ? # @ in the password)"
)

Node = tuple[str, int]


@dataclass(frozen=True)
class RedisUrl:
    """`mode` is `sentinel`, `cluster` or None. `options` are for `connection_class`."""

    mode: str | None
    nodes: list[Node]
    service: str
    sentinel_login: dict[str, str | None]
    connection_class: type[AbstractConnection]
    options: dict[str, Any]
    max_connections: int | None


def read_url(settings: Settings) -> RedisUrl:
    # No cause is passed on, since it may quote a piece of the password.
    try:
        url = _parse(settings)
    except ValueError:
        raise SetupError(f"bad setting: REDIS_URL must be like {_FORMS}") from None
    try:
        make_connection(url.connection_class, url.options)
    except ValueError, TypeError, RedisError:
        raise SetupError(
            "bad setting: REDIS_URL has an option after `?` that is unknown, has a bad value "
            "or needs rediss://"
        ) from None
    return url


def _parse(settings: Settings) -> RedisUrl:
    text = settings.redis_url.get_secret_value()
    if re.search(r"[?&]max_connections=(?!\d*(&|$))", text):
        raise SetupError("bad setting: max_connections in REDIS_URL must be a whole number")
    parts = urlsplit(text if "://" in text else f"redis://{text}")
    scheme = _SCHEME.fullmatch(parts.scheme)
    if not scheme or "@" in parts.fragment + parts.query.partition("=")[0]:
        raise ValueError
    tls, mode, unix = scheme.groups()
    credentials, at, hosts = parts.netloc.rpartition("@")
    path, service = parts.path, ""
    if mode == "sentinel":
        _, service, *database = path.split("/")
        path = "/".join(["", *database])
        if not service or "@" in service:
            raise ValueError
    if (hosts or not path) if unix else not re.fullmatch(r"/?\d*/?", path):
        raise ValueError

    default_port = 26379 if mode == "sentinel" else 6379
    named = [urlsplit(f"//{host.strip()}") for host in hosts.split(",")]
    nodes = [(node.hostname or "localhost", node.port or default_port) for node in named]
    if len(nodes) > 1 and not mode:
        raise ValueError
    for host, _ in nodes:
        # As the resolver will, which raises no OSError for a name such as a..b.
        host.encode("idna")

    plain_url = f"{unix or 'redis' + tls}://{credentials}{at}{'' if unix else 'host'}{path}"
    options: dict[str, Any] = {
        "socket_connect_timeout": CONNECT_TIMEOUT,
        "socket_timeout": REPLY_TIMEOUT,
        **parse_url(f"{plain_url}?{parts.query}"),
        **(_tls_options(settings) if tls else {}),
        "protocol": 2,
        "decode_responses": False,
    }
    if not unix:
        options.setdefault("socket_keepalive", True)
    if tls:
        # Left to itself, redis-py 5 takes a trusted certificate for any host.
        is_verified = options.get("ssl_cert_reqs") != "none"
        options["ssl_check_hostname"] = is_verified and options.get("ssl_check_hostname", True)
    options.pop("timeout", None)  # for redis-py's pool, in a URL that another program shares
    max_connections = options.pop("max_connections", None)
    login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    connection_class = options.pop("connection_class", Connection)
    return RedisUrl(
        mode, nodes, unquote(service), login, connection_class, options, max_connections
    )


def _tls_options(settings: Settings) -> dict[str, str]:
    if not settings.redis_tls_verify:
        return {"ssl_cert_reqs": "none"}
    if not settings.redis_ca_file:
        return {}
    try:
        ssl.create_default_context(cafile=settings.redis_ca_file)
    except OSError:
        raise SetupError(
            f"bad setting: WORKQUEUE_REDIS_CA_FILE: cannot read a PEM certificate from "
            f"{settings.redis_ca_file}"
        ) from None
    return {"ssl_ca_certs": str(settings.redis_ca_file.absolute())}
