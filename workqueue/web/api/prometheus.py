"""Figures in Prometheus's format: the fleet's from the producer, and each worker's own."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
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


def _family[Kind](kind: Callable[..., Kind], name: str, text: str, *labels: str) -> Kind:
    return kind(f"workqueue_{name}", text, labels=labels)


_gauge = partial(_family, core.GaugeMetricFamily)
_counter = partial(_family, core.CounterMetricFamily)
_histogram = partial(_family, core.HistogramMetricFamily)


def prometheus_reply(metrics: Iterable[core.Metric]) -> Response:
    registry: Any = SimpleNamespace(collect=lambda: metrics)
    return Response(generate_latest(registry), mimetype="text/plain; version=0.0.4")


def fleet_metrics(admin: Admin) -> Iterator[core.Metric]:
    tasks = _gauge("tasks", "Tasks in each state.", "queue", "state")
    oldest = _gauge("oldest_wait_seconds", "Wait of the oldest pending task.", "queue")
    ready = _gauge("tasks_ready", "Pending tasks that only need a worker.", "queue")
    held_back = _gauge("tasks_held_back", "Pending tasks that a limit or pause holds.", "queue")
    paused = _gauge("queue_paused", "1 while paused.", "queue")
    ended = _counter("tasks_ended", "Tasks that ever ended.", "queue", "state")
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
    rate = _gauge(
        "type_attempts_per_second", "Attempts that ended, in the whole fleet.", "type", "span"
    )
    failures = _gauge("type_failure_ratio", "The share of them that failed.", "type", "span")
    waits = _gauge("type_wait_seconds", "Time from ready to claimed.", "type", "span", "stat")
    runs = _gauge("type_run_seconds", "Time in the handler.", "type", "span", "stat")
    for span in SPANS:
        for each in admin.types(span):
            rate.add_metric([each.type, span], each.rate)
            failures.add_metric([each.type, span], each.failure_share)
            for family, spread in ((waits, each.wait), (runs, each.run)):
                for stat, seconds in spread or ():
                    family.add_metric([each.type, span, stat], seconds)
    yield from (rate, failures, waits, runs)


def _history_metrics(history: HistoryStats) -> Iterator[core.Metric]:
    kept = _gauge("history_bytes", "Ended tasks kept.", "part")
    for part in ("completed", "failed", "unread", "needed"):
        kept.add_metric([part], getattr(history, f"{part}_bytes"))
    trimmed = _counter("tasks_trimmed", "Ended tasks trimmed early, for room.", "state")
    trimmed.add_metric(["completed"], history.trimmed_completed)
    trimmed.add_metric(["failed"], history.trimmed_failed)
    yield from (kept, trimmed)


def worker_metrics(reading: Reading) -> Iterator[core.Metric]:
    attempts = _counter("attempts", "Attempts by this worker.", "type", "outcome")
    waits = _histogram("wait_seconds", "Time from ready to claimed.", "type")
    runs = _histogram("run_seconds", "Time in the handler.", "type")
    for task_type, counts in reading.items():
        attempts.add_metric([task_type, "success"], counts.done)
        attempts.add_metric([task_type, "failure"], counts.failed)
        for family, histogram in ((waits, counts.wait), (runs, counts.run)):
            buckets = [(label, histogram.count_up_to(bound)) for label, bound in _BOUNDS.items()]
            family.add_metric([task_type], buckets, histogram.total)
    yield from (attempts, waits, runs)
