"""A subscription that stays open. For a worker, being open is also its sign of life."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from redis import RedisError
from redis.connection import AbstractConnection

from workqueue.store.address import ask
from workqueue.store.link import Link

_PING_SECONDS = 3.0
_LOOK_SECONDS = 0.5


class Inbox:
    """Calls `on_news(task_id, word, detail)` for each message, on a thread of its own.

    `on_gap` is called whenever messages may have been missed.
    """

    def __init__(
        self,
        link: Link,
        name: str,
        on_news: Callable[[str, str, bytes], None],
        on_gap: Callable[[], None],
    ) -> None:
        self._link = link
        self._channel = f"{link.prefix}inbox:{name}"
        self._on_news = on_news
        self._on_gap = on_gap
        self._closed = threading.Event()
        threading.Thread(target=self._stay_subscribed, name="inbox", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _stay_subscribed(self) -> None:
        while not self._closed.is_set():
            with suppress(RedisError):
                connection = self._link.new_connection()
                try:
                    self._listen(connection)
                finally:
                    connection.disconnect()
            self._link.address.forget_primary()
            if not self._closed.wait(_LOOK_SECONDS):
                self._on_gap()

    def _listen(self, connection: AbstractConnection) -> None:
        primary = self._link.address.primary
        ask(connection, "SUBSCRIBE", self._channel)
        self._on_gap()
        heard_at = time.monotonic()
        # Subscriptions are counted per node, so this one follows the namespace when it moves.
        while not self._closed.is_set() and self._link.address.primary in (primary, None):
            if not connection.can_read(_LOOK_SECONDS):
                if time.monotonic() - heard_at < _PING_SECONDS:
                    continue
                connection.send_command("PING")
            kind, *rest = connection.read_response()
            heard_at = time.monotonic()
            if kind == b"message" and rest[1].count(b" ") >= 2:
                task_id, word, detail = rest[1].split(b" ", 2)
                self._on_news(task_id.decode(), word.decode(), detail)
