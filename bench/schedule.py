"""The order of a row's runs."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from bench import results
from bench.contenders import CONTENDERS
from bench.outcome import Outcome
from bench.report import figure
from bench.rows import Row
from bench.runner import run_once

_RIVALS_IN_THE_FINAL = 2
_STAGGER_SECONDS = 0.7


@dataclass
class Heat:
    """The runs of some contenders on one row. They replace those contenders' saved runs."""

    row: Row
    names: list[str]
    runs: int
    fill_limit_seconds: float
    outcomes: dict[str, list[Outcome]] = field(default_factory=dict)

    def run(self) -> None:
        if self.row.scenario.measure == "recovery":
            self._run_side_by_side()
            return
        # In turns, so that a slow spell on the machine falls on everyone alike.
        for turn in range(max(self.runs, self.row.final_runs)):
            for name in self.names if turn < self.runs else self._finalists():
                if turn == 0 or self._can_do_the_work(name):
                    self._record(name, self._run_once(name))

    @property
    def failed(self) -> bool:
        return any(each.failed for outcomes in self.outcomes.values() for each in outcomes)

    def _run_side_by_side(self) -> None:
        """Recovery is idle waiting, so only the start-ups need to be kept apart."""
        entries = [name for name in self.names for _ in range(self.runs)]
        with ThreadPoolExecutor(len(entries)) as pool:
            futures = []
            for name in entries:
                futures.append(pool.submit(self._run_once, name))
                time.sleep(_STAGGER_SECONDS)
            for name, future in zip(entries, futures, strict=True):
                self._record(name, future.result())

    def _run_once(self, name: str) -> Outcome:
        return run_once(self.row, CONTENDERS[name], self.fill_limit_seconds)

    def _can_do_the_work(self, name: str) -> bool:
        return any(each.value is not None or each.failed for each in self.outcomes[name])

    def _finalists(self) -> list[str]:
        leaders = {
            result.contender.name
            for goal in self.row.goals
            for result in results.ranked(self.row, goal.rivals)[:_RIVALS_IN_THE_FINAL]
        }
        return [name for name in self.names if name in leaders or CONTENDERS[name].role == "ours"]

    def _record(self, name: str, outcome: Outcome) -> None:
        self.outcomes.setdefault(name, []).append(outcome)
        results.save(self.row, name, self.outcomes[name])
        [result] = results.load(self.row, [name])
        text = figure(self.row, result)
        print(f"{time.strftime('%X')}  {self.row.name:<13}{name:<24}{text}", file=sys.stderr)
