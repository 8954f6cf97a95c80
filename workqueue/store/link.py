"""Calls to Redis: connections, scripts, resending, and errors in WorkQueue's own terms.

redis-py's connections are used without its client and pool, which cost as much as a whole script.
"""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import hiredis
import msgspec
from redis import exceptions as redis_errors
from redis.connection import AbstractConnection

from workqueue.errors import LoginRefused, NotReplicated, RedisFull, RedisUnavailable, SetupError
from workqueue.settings import Settings
from workqueue.store.address import REPLY_TIMEOUT, Address, ask
from workqueue.store.scripts import load_script

Connect = Callable[[], AbstractConnection]
Command = tuple[Any, ...]
Reply = tuple[bytes, list[bytes]]

OLDEST_REDIS = 7
_FACTS_LIFETIME = 10.0
_REPLICA_FACTS_LIFETIME = 1.0
_MOST_IDLE_CONNECTIONS = 64
_BROKEN = (redis_errors.ConnectionError, redis_errors.TimeoutError)
_WRONG_NODE = (redis_errors.ReadOnlyError, redis_errors.MovedError)

pack_command: Callable[[Command], bytes] = hiredis.pack_command
_encode = msgspec.json.Encoder().encode
_open_connections: WeakSet[AbstractConnection] = WeakSet()


def _close_inherited_connections() -> None:
    # A child that kept a worker's subscription open would make a dead worker look alive.
    for connection in list(_open_connections):
        connection.disconnect()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_connections)


@dataclass(frozen=True)
class ServerFacts:
    """From INFO. A server that will not say is taken to have no limit and no replicas."""

    read_at: float = -float("inf")
    maxmemory: int = 0
    eviction_policy: str = ""
    has_replicas: bool = False


class Link:
    def __init__(self, settings: Settings, connect: Connect | None = None) -> None:
        self.address = Address(settings)
        self.prefix = f"{{{settings.namespace}}}:"
        # The second key never exists. While a Cluster moves the slot, naming a missing key gets
        # a script refused before it starts instead of failing halfway.
        self._keys = (b"2", settings.namespace.encode(), f"{self.prefix}never".encode())
        self._replica_wait = settings.replica_wait
        self._connect = connect or self.address.connection
        self._idle: list[AbstractConnection] = []
        self._pid = os.getpid()
        self._facts = ServerFacts()
        self.breaks = 0

    def new_connection(self) -> AbstractConnection:
        connection = self._connect()
        _open_connections.add(connection)
        connection.connect()
        return connection

    def drop_connections(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.disconnect()

    @property
    def facts(self) -> ServerFacts:
        """As of a recent call."""
        return self._facts

    def run(
        self,
        name: str,
        request: object,
        blobs: Sequence[bytes] = (),
        *,
        resend: bool = True,
        replicate: bool = False,
        first: Command | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> Reply:
        """Run a script.

        `resend`: it is harmless to run twice, so it is sent again if the reply is lost.
        `replicate`: return only once a replica, if there are any, has what it wrote.
        `first`: a blocking command that the script follows in the same round trip.
        `meanwhile`: is called while Redis works.
        """
        script = load_script(name)
        command = pack_command((b"EVALSHA", script.sha, *self._keys, _encode(request), *blobs))
        may_have_run = False
        for is_last_try in (False, False, True):
            connection = None
            try:
                connection = self._take_connection(probe=not resend)
                lifetime = _REPLICA_FACTS_LIFETIME if replicate else _FACTS_LIFETIME
                if time.monotonic() - self._facts.read_at > lifetime:
                    self._facts = _read_facts(connection)
                waits = replicate and self._facts.has_replicas and self._replica_wait > 0
                try:
                    reply = _round_trip(connection, command, first, meanwhile)
                except redis_errors.NoScriptError:
                    ask(connection, "SCRIPT", "LOAD", script.source)
                    reply = _round_trip(connection, command, None, None)
                if waits:
                    self._wait_for_replica(connection)
            except redis_errors.RedisError as error:
                self._recover_from(error, connection)
                lost_reply = connection is not None and isinstance(error, _BROKEN)
                can_repeat = isinstance(error, (*_WRONG_NODE, redis_errors.NoScriptError)) or (
                    lost_reply and resend and not may_have_run
                )
                may_have_run = may_have_run or lost_reply
                if is_last_try or not can_repeat:
                    raise self._translate(error, may_have_run) from None
            except BaseException:
                if connection:
                    connection.disconnect()
                raise
            else:
                self._give_back(connection)
                break
        return reply

    def _take_connection(self, *, probe: bool) -> AbstractConnection:
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), []
        try:
            connection = self._idle.pop()
        except IndexError:
            return self.new_connection()
        if probe:
            try:
                connection.can_read()
            except _BROKEN as error:
                self._recover_from(error, connection)
                return self.new_connection()
        return connection

    def _give_back(self, connection: AbstractConnection) -> None:
        if len(self._idle) < _MOST_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.disconnect()

    def _wait_for_replica(self, connection: AbstractConnection) -> None:
        connection.send_command("WAIT", 1, max(round(self._replica_wait * 1000), 1))
        if not connection.read_response(timeout=self._replica_wait + REPLY_TIMEOUT):
            raise NotReplicated(f"no replica confirmed the write within {self._replica_wait:g} s")

    def _recover_from(self, error: Exception, connection: AbstractConnection | None) -> None:
        if connection:
            connection.disconnect()
        if isinstance(error, _BROKEN + _WRONG_NODE):
            self.breaks += 1
            self.drop_connections()
            self._facts = ServerFacts()
            self.address.forget_primary(is_cluster=isinstance(error, redis_errors.MovedError))

    def _translate(self, error: Exception, may_have_run: bool) -> Exception:
        cause = str(error).partition(" script: ")[0].rstrip(".")
        if cause.startswith("NEWERFORMAT"):
            return SetupError(
                f"the data in Redis is in stored format {cause.split()[1]}, which is newer than "
                "this WorkQueue can read; upgrade WorkQueue"
            )
        failure: RedisUnavailable
        if isinstance(error, redis_errors.OutOfMemoryError):
            failure = RedisFull("Redis has reached its maxmemory; nothing was queued")
        elif isinstance(error, redis_errors.AuthenticationError):
            failure = LoginRefused(f"Redis at {self.address} refused the login in REDIS_URL")
        elif isinstance(error, redis_errors.AskError | redis_errors.TryAgainError):
            failure = RedisUnavailable("the Redis Cluster is moving this namespace's slot")
        elif isinstance(error, _BROKEN):
            failure = RedisUnavailable(f"cannot reach Redis at {self.address}: {cause}")
        else:
            failure = RedisUnavailable(f"Redis at {self.address} refused the request: {cause}")
        failure.may_have_run = may_have_run
        return failure


def _round_trip(
    connection: AbstractConnection,
    command: bytes,
    first: Command | None,
    meanwhile: Callable[[], None] | None,
) -> Reply:
    connection.send_packed_command([pack_command(first) + command if first else command], False)
    if meanwhile:
        meanwhile()
    if first:
        connection.read_response()
    fields, blobs = connection.read_response()
    return fields, blobs


def _read_facts(connection: AbstractConnection) -> ServerFacts:
    try:
        info: str = ask(connection, "INFO").decode(errors="replace")
    except redis_errors.ResponseError:
        return ServerFacts(time.monotonic())
    facts: dict[str, Any] = dict(line.split(":", 1) for line in info.splitlines() if ":" in line)
    version = facts.get("redis_version", str(OLDEST_REDIS))
    if int(version.partition(".")[0]) < OLDEST_REDIS:
        raise SetupError(f"Redis {version} is too old: WorkQueue needs Redis 7.0+ or Valkey")
    return ServerFacts(
        read_at=time.monotonic(),
        maxmemory=int(facts.get("maxmemory", 0)),
        eviction_policy=facts.get("maxmemory_policy", ""),
        has_replicas="state=online" in info,
    )
