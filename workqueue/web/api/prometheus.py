"""Figures in Prometheus's format: the fleet's from the producer, and each worker's own."""

from collections.abc import Iterable, Iterator

from flask import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from workqueue.admin import Admin
from workqueue.model.counters import BUCKETS, Reading
from workqueue.model.task import STATES

_BOUNDS = [floatToGoString(bound) for bound in BUCKETS]  # type: ignore[no-untyped-call]


class _Given(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def prometheus_reply(metrics: Iterable[Metric]) -> Response:
    return Response(generate_latest(_Given(metrics)), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def fleet_metrics(admin: Admin) -> Iterator[Metric]:
    tasks = GaugeMetricFamily("workqueue_tasks", "Tasks in each state.", labels=["queue", "state"])
    oldest = GaugeMetricFamily(
        "workqueue_oldest_wait_seconds", "Wait of the oldest pending task.", labels=["queue"]
    )
    paused = GaugeMetricFamily("workqueue_queue_paused", "1 while paused.", labels=["queue"])
    ended = CounterMetricFamily(
        "workqueue_tasks_ended", "Tasks that ever ended.", labels=["queue", "state"]
    )
    for queue in admin.queue_stats():
        for state in STATES:
            tasks.add_metric([queue.name, state], getattr(queue, state))
        oldest.add_metric([queue.name], queue.oldest_age or 0)
        paused.add_metric([queue.name], queue.paused)
        ended.add_metric([queue.name, "completed"], queue.total_done)
        ended.add_metric([queue.name, "failed"], queue.total_failed)
    yield from (tasks, oldest, paused, ended)
    yield GaugeMetricFamily("workqueue_workers", "Live workers.", value=len(admin.workers()))


def worker_metrics(reading: Reading) -> Iterator[Metric]:
    attempts = CounterMetricFamily(
        "workqueue_attempts", "Attempts by this worker.", labels=["type", "outcome"]
    )
    waits = HistogramMetricFamily(
        "workqueue_wait_seconds", "Time from ready to claimed.", labels=["type"]
    )
    runs = HistogramMetricFamily("workqueue_run_seconds", "Time in the handler.", labels=["type"])
    for task_type, counts in reading.items():
        attempts.add_metric([task_type, "success"], counts.done)
        attempts.add_metric([task_type, "failure"], counts.failed)
        for family, histogram in ((waits, counts.wait), (runs, counts.run)):
            buckets = list(zip(_BOUNDS, histogram.counts, strict=True))
            family.add_metric([task_type], buckets, histogram.total)
    yield from (attempts, waits, runs)
