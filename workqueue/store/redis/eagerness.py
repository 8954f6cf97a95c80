"""Staying awake for a reply that is only microseconds away.

Falling asleep and being woken can cost a thread as much CPU as a nearby Redis takes to answer, and
doubles the wait. Where replies take longer, as over a network, hardly any call polls.
"""

import os
import select
import socket
from time import perf_counter

from redis.connection import AbstractConnection

_MAX_POLL = 0.00015
_MAX_CALLS_SKIPPED = 255
_CAN_POLL = hasattr(select, "poll") and hasattr(os, "sched_yield")


class Eagerness:
    """Threads share it without a lock, since a lost update only changes when it next polls."""

    def __init__(self) -> None:
        self._calls_to_skip = 0
        self._misses = 0

    def poll(self, connection: AbstractConnection) -> None:
        if self._calls_to_skip > 0:
            self._calls_to_skip -= 1
            return
        # The connection's own can_read() would take a tenth of the whole call.
        sock = connection._sock
        if not (_CAN_POLL and isinstance(sock, socket.socket)):
            return
        poller = select.poll()
        poller.register(sock, select.POLLIN)
        give_up_at = perf_counter() + _MAX_POLL
        while not poller.poll(0) and perf_counter() < give_up_at:
            os.sched_yield()  # Redis may be waiting for this very core
        self._misses = 0 if perf_counter() < give_up_at else self._misses + 1
        self._calls_to_skip = min(self._misses**2 // 4, _MAX_CALLS_SKIPPED)
