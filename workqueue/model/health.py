"""What a worker tells its health checks."""

from typing import NamedTuple

# Longer than calls to a Redis that is away can take, since that is no reason for a restart.
STALL_SECONDS = 20


class Stall(NamedTuple):
    """Why it makes no progress. One that `is_starting` is not ready, but needs no restart."""

    reason: str
    is_starting: bool = False
