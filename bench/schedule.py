"""The order of a row's runs."""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from bench import results
from bench.contenders import CONTENDERS
from bench.outcome import Outcome
from bench.report import figure
from bench.rows import Goal, Row
from bench.runner import run_once

_CLOSE = 1.25  # A runner-up within this factor of the leader keeps running too.
_STAGGER_SECONDS = 0.7


@dataclass
class Heat:
    """The runs of some contenders on one row. They replace those contenders' saved runs."""

    row: Row
    names: list[str]
    runs: int
    fill_limit_seconds: float
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def run(self) -> None:
        if self.row.scenario.measure == "recovery":
            self._run_side_by_side()
            return
        # In turns, so that a slow spell on the machine falls on everyone alike.
        for turn in range(self.runs):
            for name in self._finalists() if turn else self.names:
                self._record(name, turn, self._run_once(name))

    @property
    def failed(self) -> bool:
        return any(each.failed for outcomes in self.outcomes.values() for each in outcomes)

    def _run_side_by_side(self) -> None:
        """Recovery is idle waiting, so only the start-ups need to be kept apart."""
        entries = [(name, turn) for name in self.names for turn in range(self.runs)]
        with ThreadPoolExecutor(len(entries)) as pool:
            futures = []
            for name, _ in entries:
                futures.append(pool.submit(self._run_once, name))
                time.sleep(_STAGGER_SECONDS)
            for (name, turn), future in zip(entries, futures, strict=True):
                self._record(name, turn, future.result())

    def _run_once(self, name: str) -> Outcome:
        return run_once(self.row, CONTENDERS[name], self.fill_limit_seconds)

    def _finalists(self) -> list[str]:
        """Our entries, and the leaders so far."""
        leaders = {name for goal in self.row.goals for name in self._leaders(goal)}
        return [name for name in self.names if name in leaders or CONTENDERS[name].role == "ours"]

    def _leaders(self, goal: Goal) -> list[str]:
        best = results.ranked(self.row, [name for name in self.names if name in goal.rivals])[:2]
        return [
            each.contender.name
            for each in best
            if results.times_better(self.row, best[0].median, each.median) <= _CLOSE
        ]

    def _record(self, name: str, turn: int, outcome: Outcome) -> None:
        self.outcomes.setdefault(name, []).append(replace(outcome, turn=f"{self.id}-{turn}"))
        results.save(self.row, name, self.outcomes[name])
        [result] = results.load(self.row, [name])
        text = figure(self.row, result)
        print(f"{time.strftime('%X')}  {self.row.name:<17}{name:<24}{text}", file=sys.stderr)
