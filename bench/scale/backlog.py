"""A million tasks: their memory, their drain, and how long any command holds Redis."""

import statistics
import time
from contextlib import suppress
from typing import NamedTuple

from bench.scale.rig import MILLION, Figures, Rig
from workqueue.errors import RedisFull

_UNBOUNDED_HISTORY = {"WORKQUEUE_COMPLETED_BYTES": "8GiB", "WORKQUEUE_FAILED_BYTES": "8GiB"}
_SMALL = 100_000
_FILLS_HISTORY = 300_000
_DAY_MS = 24 * 3600 * 1000


class _Drain(NamedTuple):
    bytes_each: float
    first_rate: float
    rate: float
    redis_seconds_each: float
    worker_bytes: float


def _drain(rig: Rig, size: int, done_before: int) -> _Drain:
    rig.clear()
    with rig.worker() as worker:
        rig.fill(done_before)
        rig.wait_for("total_done", done_before)
        rig.wq.admin.pause("default")
        empty = rig.redis.info("memory")["used_memory"]
        rig.fill(size)
        each = (rig.redis.info("memory")["used_memory"] - empty) / size
        cpu, started = rig.redis_cpu_seconds(), time.perf_counter()
        rig.wq.admin.resume("default")
        rates = []
        for count in (_SMALL, size):
            rig.wait_for("total_done", done_before + count)
            rates.append((rig.count("total_done") - done_before) / (time.perf_counter() - started))
        cpu_each = (rig.redis_cpu_seconds() - cpu) / size
        return _Drain(each, rates[0], rates[1], cpu_each, worker.memory_info().rss)


def drain_by_size(rig: Rig) -> Figures:
    """Once history is full, each completion also trims one task, whatever the backlog."""
    runs: dict[tuple[int, int], list[_Drain]] = {
        (size, done_before): [] for done_before in (_FILLS_HISTORY, 0) for size in (_SMALL, MILLION)
    }
    for case in [*runs] * 5:
        runs[case].append(_drain(rig, *case))
    for (size, done_before), drains in runs.items():
        median = _Drain(*map(statistics.median, zip(*drains, strict=True)))
        rates = [drain.rate for drain in drains]
        first = f", {median.first_rate:,.0f}/s over the first {_SMALL:,}" if size > _SMALL else ""
        history = "full" if done_before else "empty"
        yield (
            f"Draining {size:,} `send_email` tasks, no-op handler, history {history} at first",
            f"{median.rate:,.0f}/s ({min(rates):,.0f} to {max(rates):,.0f}){first}; "
            f"{median.bytes_each:.0f} bytes of Redis per waiting task; "
            f"{median.redis_seconds_each * 1e6:.1f} µs of Redis CPU per task; "
            f"worker {median.worker_bytes / 1e6:.0f} MB",
        )


def through_small_memory(rig: Rig) -> Figures:
    rig.redis.config_set("maxmemory", "25mb")
    accepted = refusals = 0

    def offer() -> bool:
        nonlocal accepted
        with suppress(RedisFull):
            rig.fill(1000)
            accepted += 1000
            return True
        return False

    while offer():
        pass
    with rig.worker():
        while accepted < MILLION:
            refusals += not offer()
        rig.wait_for("total_done", accepted)
    yield (
        "Through a Redis with `maxmemory 25mb`, full at the start",
        f"{rig.count('total_done'):,} of {accepted:,} completed; {refusals + 1:,} batches refused",
    )


def _look_at_everything(rig: Rig, state: str) -> None:
    admin = rig.wq.admin
    admin.queue_stats()
    admin.failure_groups()
    admin.get(admin.tasks(state=state).tasks[0].id)
    admin.tasks(state=state, q="nowhere to be found")


def a_million_in_each_state(rig: Rig) -> Figures:
    """The same million tasks go through every waiting and ended state, and are then trimmed."""
    admin = rig.wq.admin

    def seen_in(state: str, how: str) -> tuple[str, str]:
        rig.wait_for(state, MILLION)
        _look_at_everything(rig, state)
        return f"1,000,000 tasks {how}", rig.longest_command()

    def pass_time(days: int) -> None:
        rig.redis.hincrby("{task_queue}:meta", "clock_offset", days * _DAY_MS)

    gate = rig.wq.enqueue("gate", queue="low")
    admin.pause("low")
    rig.fill(MILLION, "fail", depends_on=[gate], delay=3600, retries=1, backoff=3600)
    yield seen_in("blocked", "enqueued, `blocked` on one parent")
    with rig.worker(**_UNBOUNDED_HISTORY, WORKQUEUE_KEEP_COMPLETED=str(40 * 86400)):
        admin.resume("low")
        yield seen_in("scheduled", "released to `scheduled`")
        admin.pause("default")
        pass_time(1)
        yield seen_in("pending", "due at once, to `pending`")
        admin.resume("default")
        yield seen_in("retry", "failing, to `retry`")
        pass_time(1)
        yield seen_in("failed", "failing again, to `failed`")
        admin.pause("default")
        admin.apply_to_matching("retry", state="failed")
        admin.apply_to_matching("cancel", state="pending")
        yield seen_in("canceled", "retried, then `canceled`")
        admin.apply_to_matching("delete", state="canceled")
        admin.resume("default")
        rig.fill(MILLION)
        yield seen_in("completed", "deleted, and as many `completed`")
        pass_time(41)
        while rig.count("completed"):
            time.sleep(0.1)
        yield "1,000,000 tasks past their retention at once", rig.longest_command()
