"""Gets rid of every task, and sees what stays behind in Redis."""

import time
from collections.abc import Callable
from typing import cast

from redis import Redis

from chaos.faults import LEASE
from chaos.rig import Rig

_PREFIX = "{task_queue}:"
PERMANENT_KEYS = {
    f"{_PREFIX}{name}"
    for name in ("meta", "queues", "levels", "chart", "reserved", "rules", "sorted")
}
_EXPIRING_KEYS = ("receipts", "timings", "deaths", "last_workers", "last_profiles")
_PERMANENT_FIELDS = (b"format", b"last_left", b"taken:", b"total-", b"trimmed:")


def wait_for_zero(count: Callable[[], int], timeout: float) -> None:
    """Gives up, quietly, once the count has reached no new low for `timeout` seconds."""
    lowest, deadline = float("inf"), float("inf")
    while (now := count()) and time.monotonic() < deadline:
        if now < lowest:
            lowest, deadline = now, time.monotonic() + timeout
        time.sleep(0.2)


def clear_out(rig: Rig, ids: list[str], timeout: float) -> None:
    """Deletes half of the tasks, and has a worker age out the rest."""
    rig.project.wq.admin.apply_to_ids("delete", ids[::2])
    worker = rig.start_worker(
        WORKQUEUE_KEEP_COMPLETED=0, WORKQUEUE_KEEP_FAILED=0, WORKQUEUE_LEASE=LEASE
    ).answers()
    client = rig.redis.client

    def left_to_do() -> int:
        others = abs(client.zcard(f"{_PREFIX}workers") - 1)
        return int(rig.count("completed", "failed", "canceled") + others)

    wait_for_zero(left_to_do, timeout)
    worker.stop()
    rig.project.wq.admin.apply_to_matching("delete", state="blocked")


def lasting_keys(client: Redis) -> set[str]:
    """Without those that are meant to expire, and will."""
    keys = {key.decode() for key in client.scan_iter(count=1000)}
    expiring = (key for key in keys if key.removeprefix(_PREFIX).startswith(_EXPIRING_KEYS))
    return keys - {key for key in expiring if client.ttl(key) != -1}


def find_leaks(rig: Rig) -> list[str]:
    client = rig.redis.client

    def leaks() -> list[str]:
        counts = cast(dict[bytes, bytes], client.hgetall(f"{_PREFIX}meta"))
        return sorted(lasting_keys(client) - PERMANENT_KEYS) + [
            f"the count {name.decode()} is {value.decode()}"
            for name, value in counts.items()
            if not name.startswith(_PERMANENT_FIELDS)
        ]

    # A rate limit's key expires by itself, a window after its last start.
    wait_for_zero(lambda: len(leaks()), timeout=3)
    return leaks()
