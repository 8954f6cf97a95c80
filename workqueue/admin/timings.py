"""How often each type of task runs and fails, and how long it waits and takes."""

from typing import Annotated, Any, Literal

from pydantic import Field

from workqueue.model.counters import SPANS, Histogram, TypeCounts, sum_readings
from workqueue.model.validation import AnyCase, InputModel
from workqueue.model.views import Spread, Timings, TypeTimings
from workqueue.store import Store


class SpanQuery(InputModel):
    span: Annotated[Literal["hour", "day"], AnyCase] = "hour"


class TimingsQuery(SpanQuery):
    series: bool = Field(False, description="Also for each minute, or each 20 minutes of a day.")


def type_timings(store: Store, query: TimingsQuery) -> list[TypeTimings]:
    """The slowest first, by the p95 of their runs."""
    span = SPANS[query.span]
    now, slots = store.timings.read(span)
    since = min(slots)

    def series_of(task_type: str) -> list[Timings]:
        return [
            Timings(**_figures(slot.get(task_type), start, min(start + span.slot_seconds, now)))
            for start, slot in slots.items()
        ]

    types = [
        TypeTimings(
            type=name,
            series=series_of(name) if query.series else [],
            **_figures(counts, since, now),
        )
        for name, counts in sum_readings(slots.values()).items()
    ]
    return sorted(types, key=lambda each: (-each.run.p95 if each.run else 0, each.type))


def _figures(counts: TypeCounts | None, start: float, end: float) -> dict[str, Any]:
    attempts, failed = (counts.done + counts.failed, counts.failed) if counts else (0, 0)
    return {
        "since": start,
        "attempts": attempts,
        "failed": failed,
        "rate": attempts / max(end - start, 1),
        "failure_share": failed / max(attempts, 1),
        "wait": counts and _spread(counts.wait),
        "run": counts and _spread(counts.run),
    }


def _spread(histogram: Histogram) -> Spread:
    return Spread(median=histogram.quantile(0.5), p95=histogram.quantile(0.95))
