"""Saved outcomes: one JSON file per row and contender, so that single rows can be run again."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.contenders import CONTENDERS, Contender
from bench.outcome import Outcome
from bench.processes import STATE_DIRECTORY
from bench.rows import ROWS, Goal, Row


@dataclass(frozen=True)
class Result:
    """A contender's runs on one row."""

    contender: Contender
    outcomes: list[Outcome]

    @property
    def values(self) -> list[float]:
        return sorted(each.value for each in self.outcomes if each.value is not None)

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def by_turn(self) -> dict[str, float]:
        return {each.turn: each.value for each in self.outcomes if each.turn and each.value}

    @property
    def at_least(self) -> bool:
        """Whether the median rests on runs that were cut off."""
        return 2 * sum(each.at_least for each in self.outcomes) >= len(self.values) > 0


@dataclass(frozen=True)
class Comparison:
    row: Row
    goal: Goal
    ours: Result
    rival: Result

    @property
    def in_turns(self) -> bool:
        return bool(_pairs(self.ours, self.rival))

    @property
    def ratio(self) -> float:
        """The median of the turns' ratios, which the machine's drift hardly moves."""
        pairs = _pairs(self.ours, self.rival) or [(self.ours.median, self.rival.median)]
        return statistics.median(times_better(self.row, *pair) for pair in pairs)

    @property
    def met(self) -> bool:
        within_limit = self.goal.under is None or self.ours.median < self.goal.under
        return within_limit and self.ratio >= (self.goal.times or 0)


def _pairs(ours: Result, rival: Result) -> list[tuple[float, float]]:
    theirs = rival.by_turn
    return [(value, theirs[turn]) for turn, value in ours.by_turn.items() if turn in theirs]


def _path(row: Row, name: str) -> Path:
    return STATE_DIRECTORY / "results" / row.name / f"{name}.json"


def save(row: Row, name: str, outcomes: list[Outcome]) -> None:
    path = _path(row, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([asdict(each) for each in outcomes], indent=2) + "\n")


def load(row: Row, names: Iterable[str]) -> list[Result]:
    return [
        Result(CONTENDERS[name], [Outcome(**each) for each in json.loads(path.read_text())])
        for name in names
        if (path := _path(row, name)).exists()
    ]


def ranked(row: Row, names: Iterable[str]) -> list[Result]:
    """The results that have a figure, best first."""
    measured = [result for result in load(row, names) if result.values]
    return sorted(measured, key=lambda result: result.median, reverse=row.higher_is_better)


def times_better(row: Row, value: float, other: float) -> float:
    return value / other if row.higher_is_better else other / value


def _best_rival(row: Row, goal: Goal, ours: Result) -> Result | None:
    """A figure that an earlier run of the whole field left must not displace the leaders'."""
    source = ROWS[goal.row or row.name]
    rivals = ranked(source, goal.rivals)
    current = [r for r in rivals if r.contender.name in source.entrants or _pairs(ours, r)]
    return next(iter(current or rivals), None)


def comparisons() -> list[Comparison]:
    """Each of our results beside the best rival of each of its row's goals."""
    return [
        Comparison(row, goal, ours, rival)
        for row in ROWS.values()
        for goal in row.goals
        for ours in load(row, row.entrants)
        if ours.contender.role == "ours" and ours.values
        if (rival := _best_rival(row, goal, ours))
    ]
