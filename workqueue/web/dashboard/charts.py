"""From figures by the minute to the bars of a chart."""

from dataclasses import dataclass
from datetime import datetime
from itertools import count, groupby
from typing import NamedTuple

from workqueue.model.views import ActivityMinute


class Span(NamedTuple):
    minutes: int
    minutes_per_bar: int
    start_label: str
    middle_label: str
    bar_label: str


SPANS = {
    "hour": Span(60, 1, "1 h ago", "30 min ago", "minute"),
    "day": Span(24 * 60, 20, "24 h ago", "12 h ago", "20 min"),
}


class Bar(NamedTuple):
    at: datetime
    completed: int
    failed: int
    depth: int | None


@dataclass(frozen=True)
class Charts:
    span: Span
    bars: list[Bar]

    @property
    def ended_top(self) -> int:
        return axis_top(max(bar.completed + bar.failed for bar in self.bars))

    @property
    def deepest(self) -> int:
        return max(bar.depth or 0 for bar in self.bars)

    @property
    def depth_top(self) -> int:
        return axis_top(self.deepest)


def make_charts(minutes: list[ActivityMinute], span: Span) -> Charts:
    """Bars start at fixed times on the clock, so a past one never changes its height."""
    bar_seconds = span.minutes_per_bar * 60
    groups = groupby(minutes, key=lambda minute: minute.at.timestamp() // bar_seconds)
    return Charts(span, [_bar(list(group)) for _, group in groups])


def _bar(minutes: list[ActivityMinute]) -> Bar:
    return Bar(
        at=minutes[0].at,
        completed=sum(minute.completed for minute in minutes),
        failed=sum(minute.failed for minute in minutes),
        depth=max((each.depth for each in minutes if each.depth is not None), default=None),
    )


def axis_top(highest: float) -> int:
    """A round number whose half is round too."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in tops if top >= highest))
