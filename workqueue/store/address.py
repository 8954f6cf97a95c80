"""From REDIS_URL to a connection to the server that holds the namespace right now."""

import re
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from redis import RedisError
from redis.connection import AbstractConnection, Connection, parse_url
from redis.crc import key_slot
from redis.exceptions import AuthenticationError
from redis.exceptions import ConnectionError as RedisConnectionError

from workqueue.errors import SetupError
from workqueue.settings import Settings

CONNECT_TIMEOUT = 2.0
REPLY_TIMEOUT = 3.0
_LOOKUP_TIMEOUT = 1.0
_SCHEME = re.compile(r"(?:(?:redis|valkey)(s?)(?:\+(sentinel|cluster))?|(unix))")
_FORMS = (
    "redis://[user:password@]host[:port][/db], rediss://..., unix:///path, "
    "redis+sentinel://host:port,.../name or redis+cluster://host:port,... "
    "(percent-encode any / ? # @ in the password)"
)

Node = tuple[str, int]


def ask(connection: AbstractConnection, *command: str | bytes | int) -> Any:
    connection.send_command(*command)
    return connection.read_response()


class Address:
    def __init__(self, settings: Settings) -> None:
        self._slot = key_slot(settings.namespace.encode())
        self.primary: Node | None = None
        try:
            self._read_url(settings)
            self._connection_class(**self._options)
        except (ValueError, TypeError, RedisError):
            # The cause may quote a piece of the password.
            raise SetupError(f"bad setting: REDIS_URL must be like {_FORMS}") from None

    def _read_url(self, settings: Settings) -> None:
        url = settings.redis_url.get_secret_value()
        parts = urlsplit(url if "://" in url else f"redis://{url}")
        scheme = _SCHEME.fullmatch(parts.scheme)
        if not scheme or "@" in parts.fragment or (not scheme[3] and "@" in parts.path):
            raise ValueError
        tls, self.mode, unix = scheme.groups()
        credentials, at, hosts = parts.netloc.rpartition("@")
        path = parts.path
        if self.mode == "sentinel":
            _, service, *database = path.split("/")
            self._service, path = unquote(service), "/".join(["", *database])
        if not unix and not re.fullmatch(r"/?\d*/?", path):
            raise ValueError

        default_port = 26379 if self.mode == "sentinel" else 6379
        nodes = [urlsplit(f"//{host}") for host in hosts.split(",")]
        self.nodes = [(node.hostname or "localhost", node.port or default_port) for node in nodes]
        if len(nodes) > 1 and not self.mode:
            raise ValueError
        plain_url = f"{unix or 'redis' + tls}://{credentials}{at}{'' if unix else 'host'}{path}"
        options: dict[str, Any] = {
            "socket_connect_timeout": CONNECT_TIMEOUT,
            "socket_timeout": REPLY_TIMEOUT,
            **parse_url(f"{plain_url}?{parts.query}"),
            "protocol": 2,
            "decode_responses": False,
            "driver_info": None,
        }
        if tls and settings.redis_ca_file:
            options["ssl_ca_certs"] = str(settings.redis_ca_file)
        if tls and not settings.redis_tls_verify:
            options.update(ssl_cert_reqs="none", ssl_check_hostname=False)
        self._sentinel_login = {
            name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }
        self._connection_class = options.pop("connection_class", Connection)
        self._options = options
        self.socket_path: str | None = options.get("path")
        self.password: str | None = options.get("password")
        is_plain = not (tls or unix or self.mode or options.get("username"))
        self.is_local = is_plain and self.nodes[0][0] in ("localhost", "127.0.0.1", "::1")

    def __str__(self) -> str:
        """Where Redis is, with no password."""
        return self.socket_path or ",".join(f"{host}:{port}" for host, port in self.nodes)

    def connection(self) -> AbstractConnection:
        if self.socket_path:
            return cast(AbstractConnection, self._connection_class(**self._options))
        if self.primary is None:
            self.primary = self._find_primary() if self.mode else self.nodes[0]
        return self._connection_to(self.primary)

    def forget_primary(self, *, is_cluster: bool = False) -> None:
        if is_cluster:
            self.mode = "cluster"
        if self.mode:
            self.primary = None

    def _connection_to(self, node: Node, **options: Any) -> AbstractConnection:
        options = {**self._options, "host": node[0], "port": node[1], **options}
        return cast(AbstractConnection, self._connection_class(**options))

    def _find_primary(self) -> Node:
        is_sentinel = self.mode == "sentinel"
        login = {**self._sentinel_login, "db": 0} if is_sentinel else {}
        problem: Exception | str = "no node answered"
        for node in self.nodes:
            connection = self._connection_to(
                node,
                socket_timeout=_LOOKUP_TIMEOUT,
                socket_connect_timeout=_LOOKUP_TIMEOUT,
                **login,
            )
            try:
                found = (self._ask_sentinel if is_sentinel else self._ask_cluster)(connection, node)
            except AuthenticationError:
                raise
            except RedisError as error:
                problem = error
                continue
            finally:
                connection.disconnect()
            # A node that has just answered is the best one to ask next time.
            self.nodes = [node, *(other for other in self.nodes if other != node)]
            return found
        raise RedisConnectionError(f"cannot find the primary: {problem}")

    def _ask_sentinel(self, connection: AbstractConnection, _: Node) -> Node:
        found = ask(connection, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        if not found:
            raise RedisError(f"Sentinel knows no primary named {self._service!r}")
        return found[0].decode(), int(found[1])

    def _ask_cluster(self, connection: AbstractConnection, asked: Node) -> Node:
        for first, last, *members in ask(connection, "CLUSTER", "SLOTS"):
            if first <= self._slot <= last:
                nodes = [((host or b"").decode() or asked[0], port) for host, port, *_ in members]
                # Its replicas can be asked when the primary itself has gone.
                self.nodes = list(dict.fromkeys([*self.nodes, *nodes]))
                return nodes[0]
        raise RedisError("no node serves the namespace's slot")
