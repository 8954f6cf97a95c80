"""`python -m chaos.soak`: a steady mixed load, under which nothing may grow."""

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import click
import psutil

from chaos.leaks import lasting_keys, wait_for_zero
from chaos.rig import Rig, new_rig
from chaos.sender import Sender
from chaos.table import markdown_table
from chaos.workload import orders

_MIB = 1024 * 1024
_SAMPLES = 300
_PATIENCE = 15
# Small, so that history is being trimmed long before the warm-up ends.
_BUDGETS = {
    "WORKQUEUE_COMPLETED_BYTES": "3MiB",
    "WORKQUEUE_UNREAD_BYTES": "1MiB",
    "WORKQUEUE_FAILED_BYTES": "256KiB",
}


class Measure(NamedTuple):
    """It is flat if it grows by no more than `slack`, or `share` of itself if that is more."""

    name: str
    slack: float
    share: float = 0


MEMORY = Measure("resident memory, MiB", 1, 0.03)
THREADS = Measure("threads", 2)
HANDLES = Measure("file handles", 2)
DATA = Measure("`used_memory`, MiB", 0.5, 0.03)
KEYS = Measure("keys", 10)


class Trend(NamedTuple):
    early: float
    late: float
    is_flat: bool


def trend(measure: Measure, samples: Sequence[float]) -> Trend:
    """Compares the medians of the second and last fifths. The first fifth is the warm-up."""
    fifth = len(samples) // 5
    early, late = median(samples[fifth : 2 * fifth]), median(samples[-fifth:])
    return Trend(early, late, late - early <= max(measure.slack, measure.share * early))


def _sample_family(pid: int) -> dict[Measure, float]:
    parent, totals = psutil.Process(pid), dict.fromkeys((MEMORY, THREADS, HANDLES), 0.0)
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            totals[MEMORY] += process.memory_info().rss / _MIB
            totals[THREADS] += process.num_threads()
            totals[HANDLES] += process.num_fds()
    return totals


def _sample(rig: Rig, pids: dict[str, int]) -> dict[tuple[str, Measure], float]:
    readings = {
        (name, measure): value
        for name, pid in pids.items()
        for measure, value in _sample_family(pid).items()
    }
    readings["Redis", DATA] = rig.redis.client.info("memory")["used_memory"] / _MIB
    readings["Redis", KEYS] = len(lasting_keys(rig.redis.client))
    return readings


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.IntRange(5), default=600)
@click.option("--rate", type=click.IntRange(1), default=400, help="Tasks sent per second.")
@click.option("--seed", default=1)
def main(seconds: int, rate: int, seed: int) -> None:
    """Run the producer and a worker under load, and exit with 1 if they or Redis grow."""
    series: defaultdict[tuple[str, Measure], list[float]] = defaultdict(list)
    with new_rig("--appendonly", "yes") as rig:
        producer, worker = rig.start_producer().answers(), rig.start_worker(**_BUDGETS).answers()
        redis_pid = rig.redis.client.info("server")["process_id"]
        pids = {"Producer": producer.pid, "Worker": worker.pid, "Redis": redis_pid}
        accepted = 0

        def count(batch: Sequence[object], _: float) -> None:
            nonlocal accepted
            accepted += len(batch)

        def ended() -> int:
            return rig.count("total_done", "total_failed", "total_expired")

        # Several updates make one task, and a workflow several, so they could not be counted.
        tasks = (order for order in orders(seed) if order.kind not in ("update", "workflow"))
        with Sender(rig.url, tasks, rate, count) as sender:
            began = time.monotonic()
            for number in range(1, _SAMPLES + 1):
                time.sleep(max(began + seconds * number / _SAMPLES - time.monotonic(), 0))
                if sender.is_done() or not (producer.is_running and worker.is_running):
                    raise click.ClickException(f"a process stopped:\n{rig.project.outputs()}")
                worker.http.get("/metrics").raise_for_status()
                for subject, value in _sample(rig, pids).items():
                    series[subject].append(value)
                if number % (_SAMPLES // 10) == 0:
                    click.echo(f"{time.monotonic() - began:.0f} s: {accepted:,} tasks", err=True)
        wait_for_zero(lambda: accepted - ended(), _PATIENCE)
        trends = {subject: trend(subject[1], samples) for subject, samples in series.items()}
        rig.has_passed = ended() == accepted and all(each.is_flat for each in trends.values())
        summary = f"{accepted:,} tasks accepted and {ended():,} ended, {rig.describe()}"

    click.echo(f"{'Passed' if rig.has_passed else 'FAILED'}: {seconds} s, {summary}.\n")
    rows = [
        (name, measure.name, f"{early:.4g}", f"{late:.4g}", "yes" if is_flat else "**no**")
        for (name, measure), (early, late, is_flat) in trends.items()
    ]
    click.echo(markdown_table(("Process", "Measure", "Second fifth", "Last fifth", "Flat"), rows))
    sys.exit(not rig.has_passed)


if __name__ == "__main__":
    main()
