"""From figures by the minute to the bars of a chart."""

from itertools import count, groupby
from typing import NamedTuple

from workqueue.model.counters import Span
from workqueue.model.views import ActivityMinute


class Charts(NamedTuple):
    """Each bar has the figures of one slot's minutes together."""

    bars: list[ActivityMinute]
    deepest: int
    ended_top: int
    depth_top: int


def make_charts(minutes: list[ActivityMinute], span: Span) -> Charts:
    """Bars start at fixed times on the clock, so a past one never changes its height."""
    groups = groupby(minutes, key=lambda minute: minute.at.timestamp() // span.slot_seconds)
    bars = [_bar(list(group)) for _, group in groups]
    deepest = max(bar.depth or 0 for bar in bars)
    most_ended = max(bar.completed + bar.failed for bar in bars)
    return Charts(bars, deepest, axis_top(most_ended), axis_top(deepest))


def _bar(minutes: list[ActivityMinute]) -> ActivityMinute:
    return ActivityMinute(
        at=minutes[0].at,
        completed=sum(minute.completed for minute in minutes),
        failed=sum(minute.failed for minute in minutes),
        depth=max((each.depth for each in minutes if each.depth is not None), default=None),
    )


def axis_top(highest: float) -> int:
    """A round number whose half is round too."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in tops if top >= highest))
