"""The ratios as an SVG bar chart on a logarithmic scale, with a tick at each goal."""

import math
from collections.abc import Sequence
from html import escape

from bench.report import ratio_text, work_text
from bench.results import Comparison

_LABEL_WIDTH, _PLOT_WIDTH, _FIGURE_WIDTH = 470, 340, 100
_TOP, _LINE_HEIGHT = 56, 22
_INK, _GRID, _MET, _MISSED = "#1f2933", "#d9dee3", "#2b7bba", "#d9822b"
_CAPTION = "WorkQueue, times better than the reference. Ticks are goals; orange bars miss theirs."


def svg(comparisons: Sequence[Comparison]) -> str:
    bars = [each for each in comparisons if each.goal.times]
    exponents = [0.0, 1.0]
    exponents += [math.log2(x) for each in bars for x in (each.ratio, each.goal.times or 1)]
    lowest, highest = math.floor(min(exponents)), math.ceil(max(exponents))
    width = _LABEL_WIDTH + _PLOT_WIDTH + _FIGURE_WIDTH
    bottom = _TOP + _LINE_HEIGHT * len(bars)

    def x_of(ratio: float) -> float:
        return _LABEL_WIDTH + _PLOT_WIDTH * (math.log2(ratio) - lowest) / (highest - lowest)

    shapes = [_box(0, 0, width, bottom + 10, "white"), _text(width / 2, 20, _CAPTION, "middle")]
    for ratio in (2.0**exponent for exponent in range(lowest, highest + 1)):
        shapes.append(_box(x_of(ratio), _TOP, 1, bottom - _TOP, _GRID))
        shapes.append(_text(x_of(ratio), _TOP - 8, f"{ratio:g}×", "middle"))
    for index, bar in enumerate(bars):
        y = _TOP + _LINE_HEIGHT * index
        left, right = sorted((x_of(1), x_of(bar.ratio)))
        label = f"{work_text(bar)} vs {bar.rival.contender.title}"
        shapes += [
            _text(_LABEL_WIDTH - 10, y + 15, label, "end"),
            _box(left, y + 4, right - left, 14, _MET if bar.met else _MISSED),
            _box(x_of(bar.goal.times or 1) - 1, y + 1, 2, 20, _INK),
            _text(width - 10, y + 15, ratio_text(bar), "end"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" role="img" '
        f'font-family="sans-serif" font-size="13" fill="{_INK}"><title>{_CAPTION}</title>'
    )
    return "\n".join((opening, *shapes, "</svg>\n"))


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
