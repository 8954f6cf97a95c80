"""Figures in Prometheus's format: the fleet's from the producer, and each worker's own."""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from flask import Response
from prometheus_client import core, generate_latest
from prometheus_client.utils import floatToGoString

from workqueue.admin import Admin
from workqueue.model.counters import SPANS, Reading
from workqueue.model.task import STATES
from workqueue.model.views import HistoryStats

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, float("inf"))
_BOUNDS = {floatToGoString(bound): bound for bound in _BUCKETS}  # type: ignore[no-untyped-call]


def prometheus_reply(metrics: Iterable[core.Metric]) -> Response:
    registry: Any = SimpleNamespace(collect=lambda: metrics)
    return Response(generate_latest(registry), mimetype="text/plain; version=0.0.4")


def fleet_metrics(admin: Admin) -> Iterator[core.Metric]:
    tasks = core.GaugeMetricFamily(
        "workqueue_tasks", "Tasks in each state.", labels=["queue", "state"]
    )
    oldest = core.GaugeMetricFamily(
        "workqueue_oldest_wait_seconds", "Wait of the oldest pending task.", labels=["queue"]
    )
    ready = core.GaugeMetricFamily(
        "workqueue_tasks_ready", "Pending tasks that only need a worker.", labels=["queue"]
    )
    held_back = core.GaugeMetricFamily(
        "workqueue_tasks_held_back", "Pending tasks that a limit or pause holds.", labels=["queue"]
    )
    paused = core.GaugeMetricFamily("workqueue_queue_paused", "1 while paused.", labels=["queue"])
    ended = core.CounterMetricFamily(
        "workqueue_tasks_ended", "Tasks that ever ended.", labels=["queue", "state"]
    )
    for queue in admin.queue_stats():
        for state in STATES:
            tasks.add_metric([queue.name, state], getattr(queue, state))
        oldest.add_metric([queue.name], queue.oldest_age or 0)
        ready.add_metric([queue.name], queue.ready)
        held_back.add_metric([queue.name], queue.held_back)
        paused.add_metric([queue.name], queue.paused)
        ended.add_metric([queue.name, "completed"], queue.total_done)
        ended.add_metric([queue.name, "failed"], queue.total_failed)
        ended.add_metric([queue.name, "expired"], queue.total_expired)
    yield from (tasks, ready, held_back, oldest, paused, ended)
    yield core.GaugeMetricFamily("workqueue_workers", "Live workers.", value=len(admin.workers()))
    yield from _history_metrics(admin.history_stats())
    yield from _type_metrics(admin)


def _type_metrics(admin: Admin) -> Iterator[core.Metric]:
    def gauge(name: str, text: str, *more: str) -> core.GaugeMetricFamily:
        return core.GaugeMetricFamily(
            f"workqueue_type_{name}", text, labels=["type", "span", *more]
        )

    rate = gauge("attempts_per_second", "Attempts that ended, in the whole fleet.")
    failures = gauge("failure_ratio", "The share of them that failed.")
    waits = gauge("wait_seconds", "Time from ready to claimed.", "stat")
    runs = gauge("run_seconds", "Time in the handler.", "stat")
    for span in SPANS:
        for each in admin.types(span):
            rate.add_metric([each.type, span], each.rate)
            failures.add_metric([each.type, span], each.failure_share)
            for family, spread in ((waits, each.wait), (runs, each.run)):
                for stat, seconds in spread or ():
                    family.add_metric([each.type, span, stat], seconds)
    yield from (rate, failures, waits, runs)


def _history_metrics(history: HistoryStats) -> Iterator[core.Metric]:
    kept = core.GaugeMetricFamily("workqueue_history_bytes", "Ended tasks kept.", labels=["part"])
    for part in ("completed", "failed", "unread", "needed"):
        kept.add_metric([part], getattr(history, f"{part}_bytes"))
    trimmed = core.CounterMetricFamily(
        "workqueue_tasks_trimmed", "Ended tasks trimmed early, for room.", labels=["state"]
    )
    trimmed.add_metric(["completed"], history.trimmed_completed)
    trimmed.add_metric(["failed"], history.trimmed_failed)
    yield from (kept, trimmed)


def worker_metrics(reading: Reading) -> Iterator[core.Metric]:
    attempts = core.CounterMetricFamily(
        "workqueue_attempts", "Attempts by this worker.", labels=["type", "outcome"]
    )
    waits = core.HistogramMetricFamily(
        "workqueue_wait_seconds", "Time from ready to claimed.", labels=["type"]
    )
    runs = core.HistogramMetricFamily(
        "workqueue_run_seconds", "Time in the handler.", labels=["type"]
    )
    for task_type, counts in reading.items():
        attempts.add_metric([task_type, "success"], counts.done)
        attempts.add_metric([task_type, "failure"], counts.failed)
        for family, histogram in ((waits, counts.wait), (runs, counts.run)):
            buckets = [(label, histogram.count_up_to(bound)) for label, bound in _BOUNDS.items()]
            family.add_metric([task_type], buckets, histogram.total)
    yield from (attempts, waits, runs)
