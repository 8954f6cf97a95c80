"""Finding the server that holds the namespace right now."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import RedisError, ResponseError
from redis.connection import AbstractConnection, Connection
from redis.crc import key_slot
from redis.exceptions import ConnectionError as RedisConnectionError

from workqueue.settings import Settings
from workqueue.store.facts import ask, read_info
from workqueue.store.refusals import is_bad_login
from workqueue.store.url import Node, read_url

_LOOKUP_TIMEOUT = 1.0


class Address:
    """Threads share it without a lock, so each attribute is read once and replaced whole."""

    def __init__(self, settings: Settings) -> None:
        self._url = url = read_url(settings)
        self._slot = key_slot(settings.namespace.encode())
        self._guides = url.nodes
        self._last_found: Node | None = None
        self.mode = url.mode
        self.nodes = url.nodes
        self.primary: Node | None = None
        self.socket_path: str | None = url.options.get("path")
        self.password: str | None = url.options.get("password")
        is_plain = url.connection_class is Connection and not url.options.get("username")
        is_here = self.nodes[0][0] in ("localhost", "127.0.0.1", "::1")
        self.is_local = is_plain and is_here and not self.mode

    def __str__(self) -> str:
        """Where Redis is, with no password."""
        return self.socket_path or ",".join(
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.nodes
        )

    def connection(self) -> AbstractConnection:
        if self.socket_path:
            return self._url.connection_class(**self._url.options)
        primary = self.primary
        if primary is None:
            found = self._find_primary() if self.mode else self.nodes[0]
            primary = self.primary = self.primary or found
        return self._connection_to(primary)

    def forget_primary(self, *, is_cluster: bool = False) -> None:
        if is_cluster:
            self.mode = "cluster"
        self.primary = None

    def is_replaced(self, replication_id: str) -> bool:
        """Whether Sentinel has promoted a replica of the primary that we use.

        The old primary goes on taking writes for some seconds, and then throws them away.
        """
        if self.mode != "sentinel":
            return False
        try:
            primary, *replicas = self._look_up()
        except RedisError:
            return False
        return primary != self.primary or any(
            self._has_succeeded(replica, replication_id) for replica in replicas
        )

    def _has_succeeded(self, replica: Node, replication_id: str) -> bool:
        with suppress(RedisError), self._visit(replica) as connection:
            info = read_info(connection)
            return info.get("role") == "master" and info.get("master_replid2") == replication_id
        return False

    def _connection_to(self, node: Node, **options: Any) -> AbstractConnection:
        options = {**self._url.options, "host": node[0], "port": node[1], **options}
        return self._url.connection_class(**options)

    @contextmanager
    def _visit(self, node: Node, **options: Any) -> Iterator[AbstractConnection]:
        connection = self._connection_to(
            node, socket_timeout=_LOOKUP_TIMEOUT, socket_connect_timeout=_LOOKUP_TIMEOUT, **options
        )
        try:
            yield connection
        finally:
            connection.disconnect()

    def _find_primary(self) -> Node:
        members = self._look_up()
        guides = self._guides
        if self.mode == "cluster":
            # Its replicas can be asked when the primary itself has gone.
            known = [*self.nodes, *members]
            guides = list(dict.fromkeys([*(node for node in guides if node in known), *known]))
        if members[0] == self._last_found:
            # That one has just failed us, and this guide may be cut off from the news.
            guides = [*guides[1:], guides[0]]
        self._guides, self._last_found = guides, members[0]
        return members[0]

    def _look_up(self) -> list[Node]:
        """The primary and then its replicas, from the first Sentinel or node that can tell."""
        ask_guide = self._ask_sentinel if self.mode == "sentinel" else self._ask_cluster
        guides, problem = self._guides, ""
        for guide in guides:
            try:
                members = ask_guide(guide)
            except RedisError as error:
                if is_bad_login(error):
                    raise
                problem = str(error)
            else:
                self._guides = [guide, *(other for other in guides if other != guide)]
                return members
        raise RedisConnectionError(f"cannot find the primary: {problem}")

    def _ask_sentinel(self, sentinel: Node) -> list[Node]:
        service = self._url.service
        with self._visit(sentinel, db=0, **self._url.sentinel_login) as connection:
            # In this order, a replica that is promoted in between shows in one answer or the other.
            listed = []
            with suppress(ResponseError):
                listed = ask(connection, "SENTINEL", "REPLICAS", service)
            primary = ask(connection, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
        if not primary:
            raise RedisError(f"Sentinel knows no primary named {service!r}")
        replicas = [dict(zip(fields[::2], fields[1::2], strict=True)) for fields in listed]
        answering = [
            (replica[b"ip"], replica[b"port"])
            for replica in replicas
            if replica[b"runid"]
            and not {b"s_down", b"disconnected"} & {*replica[b"flags"].split(b",")}
        ]
        return [(host.decode(), int(port)) for host, port in (primary, *answering)]

    def _ask_cluster(self, node: Node) -> list[Node]:
        with self._visit(node) as connection:
            ranges = ask(connection, "CLUSTER", "SLOTS")
        for first, last, *members in ranges:
            if first <= self._slot <= last:
                return [((host or b"").decode() or node[0], port) for host, port, *_ in members]
        raise RedisError("no node serves the namespace's slot")
