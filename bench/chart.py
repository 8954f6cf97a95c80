"""Each ratio as an SVG bar, scaled to its own goal, so that 0.2×, 95% and 10× read alike."""

from collections.abc import Sequence
from html import escape

from bench.report import goal_text, ratio_text, work_text
from bench.results import Comparison

_LABEL_WIDTH, _PLOT_WIDTH, _RATIO_WIDTH, _GOAL_WIDTH = 560, 260, 100, 110
_TOP, _LINE_HEIGHT = 56, 22
_LONGEST = 2  # In goals. A longer bar is cut off, so that the near misses stay visible.
_INK, _GRID, _MET, _MISSED = "#1f2933", "#d9dee3", "#2b7bba", "#d9822b"
_CAPTION = "Each of WorkQueue's ratios, measured against its goal. Orange bars miss theirs."


def svg(comparisons: Sequence[Comparison]) -> str:
    bars = [(each, each.ratio / each.goal.times) for each in comparisons if each.goal.times]
    ratio_edge = _LABEL_WIDTH + _PLOT_WIDTH + _RATIO_WIDTH
    width = ratio_edge + _GOAL_WIDTH + 10
    bottom = _TOP + _LINE_HEIGHT * len(bars)

    def x_of(goals: float) -> float:
        return _LABEL_WIDTH + _PLOT_WIDTH * min(goals, _LONGEST) / _LONGEST

    shapes = [
        _box(0, 0, width, bottom + 10, "white"),
        _text(width / 2, 20, _CAPTION, "middle"),
        _text(ratio_edge, _TOP - 8, "Ratio", "end"),
        _text(width - 10, _TOP - 8, "Goal", "end"),
    ]
    for goals, words in ((0, "0"), (0.5, "half"), (1, "goal"), (_LONGEST, "twice or more")):
        shapes.append(_box(x_of(goals), _TOP, 1, bottom - _TOP, _GRID))
        shapes.append(_text(x_of(goals), _TOP - 8, words, "middle"))
    for index, (bar, goals) in enumerate(bars):
        y = _TOP + _LINE_HEIGHT * index
        label = f"{work_text(bar)} vs {bar.rival.contender.title}"
        shapes += [
            _text(_LABEL_WIDTH - 10, y + 15, label.replace("`", ""), "end"),
            _box(x_of(0), y + 4, x_of(goals) - x_of(0), 14, _MET if bar.met else _MISSED),
            _text(ratio_edge, y + 15, ratio_text(bar), "end"),
            _text(width - 10, y + 15, goal_text(bar), "end"),
        ]
    shapes.append(_box(x_of(1) - 1, _TOP, 2, bottom - _TOP, _INK))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" role="img" '
        f'font-family="sans-serif" font-size="13" fill="{_INK}"><title>{_CAPTION}</title>'
    )
    return "\n".join((opening, *shapes, "</svg>\n"))


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
