"""Many workers on one queue."""

import time
from collections import Counter

from bench.processes import wait_until
from bench.scale.rig import Figures, Rig

_WORKERS = 20
_SINGLES = 1000


def _shares(pids: list[int]) -> str:
    counts = Counter(pids)
    least = min(counts.values()) if len(counts) == _WORKERS else 0
    return f"each ran {least:,} to {max(counts.values()):,} of {len(pids):,}"


def twenty_workers(rig: Rig) -> Figures:
    def waits_begun() -> int:
        return int(rig.redis.info("commandstats")["cmdstat_blpop"]["calls"])

    with rig.worker("--processes", str(_WORKERS)):
        wait_until(lambda: len(rig.wq.admin.workers()) == _WORKERS, "all workers", timeout=120)
        handles = rig.wq.enqueue_many([{"type": "sleep", "payload": {"seconds": 0.05}}] * 6000)
        rig.wait_for("total_done", len(handles))
        yield "20 workers and a backlog of 50 ms tasks", _shares([h.result() for h in handles])

        cpu, waits = rig.redis_cpu_seconds(), waits_begun()
        pids = []
        for _ in range(_SINGLES):
            time.sleep(0.002)
            pids.append(rig.wq.enqueue("sleep", {"seconds": 0}).result(10))
        woken = (waits_begun() - waits) / _SINGLES
        cost = (rig.redis_cpu_seconds() - cpu) / _SINGLES
        yield (
            "20 idle workers and one task at a time",
            f"{_shares(pids)}; {woken:.2f} workers woken per task; "
            f"{cost * 1e6:.0f} µs of Redis CPU per task, enqueue and result included",
        )
