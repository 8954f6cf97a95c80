"""What a worker tells its health checks."""

from typing import NamedTuple


class Stall(NamedTuple):
    """Why it makes no progress. One that `is_starting` is not ready, but needs no restart."""

    reason: str
    is_starting: bool = False
