"""Holds the outcomes in Redis against what the sender, the handlers and the faults recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from chaos.faults import FREEZE_WORKER, Fault
from chaos.handlers import MAX_RUNNING_PER_TENANT, RETRIES, STARTS_PER_SECOND
from chaos.journal import Run
from chaos.workload import Order

MAX_CRASHES = 5
# A run whose worker froze just before the handler's first line begins this soon after the thaw.
_WAKING_SECONDS = 0.5


class Accepted(NamedTuple):
    order: Order
    first_sent: float


class Outcome(NamedTuple):
    """`crashed_workers` are the pids of those that Redis says died while holding the task."""

    state: str
    result: str | None = None
    crashed_workers: tuple[int, ...] = ()


@dataclass
class Evidence:
    """`endings` is how many times Redis counted a task as completed, and as failed."""

    accepted: dict[str, Accepted]
    runs: dict[str, list[Run]]
    faults: list[Fault]
    outcomes: dict[str, Outcome]
    endings: dict[str, int]


@dataclass
class Ledger:
    """Each list has a line for every breach of the promise. The rest is allowed by it."""

    lost: list[str] = field(default_factory=list)
    stranded: list[str] = field(default_factory=list)
    wrong_outcomes: list[str] = field(default_factory=list)
    early: list[str] = field(default_factory=list)
    over_rate: list[str] = field(default_factory=list)
    over_max_running: list[str] = field(default_factory=list)
    untraced_repeats: list[str] = field(default_factory=list)

    repeats: Counter[str] = field(default_factory=Counter)
    overlaps_with_frozen: int = 0
    over_max_running_with_frozen: int = 0
    failed_by_crashes: int = 0
    most_starts: int = 0
    most_running: int = 0


def audit(evidence: Evidence) -> Ledger:
    return _Audit(evidence).ledger


class _Audit:
    def __init__(self, evidence: Evidence) -> None:
        self.ledger = Ledger()
        self._evidence = evidence
        self._faults_of: defaultdict[int | None, list[Fault]] = defaultdict(list)
        for fault in evidence.faults:
            self._faults_of[fault.worker].append(fault)
        for order, first_sent in evidence.accepted.values():
            runs = evidence.runs.get(order.id, [])
            self._check_outcome(order, runs)
            self._check_start(order, first_sent, runs)
            self._trace_repeats(runs)
        self._check_endings()
        self._check_rate()
        self._check_max_running()

    def _check_outcome(self, order: Order, runs: list[Run]) -> None:
        ledger, outcome = self.ledger, self._evidence.outcomes.get(order.id)
        if outcome is None:
            ledger.lost.append(f"{order.id} is not in Redis")
        elif self._was_failed_by_crashes(order.id):
            ledger.failed_by_crashes += 1
        elif outcome.state not in ("completed", "failed", "canceled"):
            if not (outcome.state == "blocked" and self._waits_for_crashed_task(order)):
                ledger.stranded.append(f"{order.id} is {outcome.state}")
        elif not any(run.ended for run in runs):
            ledger.lost.append(f"{order.id} is {outcome.state}, but never ran to its end")
        elif flaw := self._flaw_in(order, outcome, runs):
            ledger.wrong_outcomes.append(f"{order.id} {flaw}: {outcome}, {runs}")

    def _was_failed_by_crashes(self, task_id: str) -> bool:
        outcome = self._evidence.outcomes.get(task_id)
        if outcome is None or outcome.state != "failed":
            return False
        return sum(bool(self._faults_of[pid]) for pid in outcome.crashed_workers) >= MAX_CRASHES

    def _waits_for_crashed_task(self, order: Order) -> bool:
        return any(
            self._was_failed_by_crashes(parent)
            or self._waits_for_crashed_task(self._evidence.accepted[parent].order)
            for parent in order.fields.get("depends_on", ())
        )

    def _flaw_in(self, order: Order, outcome: Outcome, runs: list[Run]) -> str | None:
        if outcome.state != ("failed" if order.kind == "doomed" else "completed"):
            return "ended in the wrong state"
        planned_runs = RETRIES + 1 if order.fields["type"] == "failing" else 1
        if len({run.retries_left for run in runs}) != planned_runs:
            return "used the wrong number of retries"
        if outcome.state == "failed":
            return None
        latest = max(run.attempt for run in runs)
        if outcome.result not in [run.name for run in runs if run.ended and run.attempt == latest]:
            return "does not have its latest attempt's result"
        outcomes = self._evidence.outcomes
        parents = [outcomes.get(parent) for parent in order.fields.get("depends_on", ())]
        results = [parent and parent.result for parent in parents]
        if any(run.parent_results != results for run in runs):
            return f"was not given its parents' final results, {results}"
        return None

    def _check_endings(self) -> None:
        states = Counter(outcome.state for outcome in self._evidence.outcomes.values())
        for state, count in self._evidence.endings.items():
            if count != states[state]:
                self.ledger.wrong_outcomes.append(f"{states[state]} tasks {state} {count} times")

    def _check_start(self, order: Order, first_sent: float, runs: list[Run]) -> None:
        if not runs:
            return
        began = runs[0].began
        if began < first_sent + order.fields.get("delay", 0):
            self.ledger.early.append(f"{order.id} began {began - first_sent:.3f} s after sending")
        for parent in order.fields.get("depends_on", ()):
            if not any(r.ended and r.ended <= began for r in self._evidence.runs.get(parent, ())):
                self.ledger.early.append(f"{order.id} began before {parent} ended")

    def _trace_repeats(self, runs: list[Run]) -> None:
        """Of two runs with the same retries left, one must have been undone by a fault."""
        standing: dict[int, Run] = {}
        for run in runs:
            earlier, standing[run.retries_left] = standing.get(run.retries_left), run
            if earlier is None:
                continue
            fault = self._fault_between(earlier.worker, earlier.began, run.began)
            if fault is None and (fault := self._freeze_during(run)):
                standing[run.retries_left] = earlier
            if fault is None:
                self.ledger.untraced_repeats.append(f"{earlier} and {run}")
                continue
            self.ledger.repeats[fault.kind] += 1
            if fault.kind == FREEZE_WORKER and run.began < self._end_of(earlier):
                self.ledger.overlaps_with_frozen += 1

    def _fault_between(self, worker: int, start: float, end: float) -> Fault | None:
        faults = reversed(self._faults_of[worker])
        return next((fault for fault in faults if fault.began < end and fault.ended > start), None)

    def _freeze_during(self, run: Run) -> Fault | None:
        for fault in self._faults_of[run.worker]:
            overlaps = fault.began < self._end_of(run) and run.began < fault.ended + _WAKING_SECONDS
            if overlaps and fault.kind == FREEZE_WORKER:
                return fault
        return None

    def _end_of(self, run: Run) -> float:
        deaths = (f.ended for f in self._faults_of[run.worker] if f.kind != FREEZE_WORKER)
        return run.ended or next(deaths, float("inf"))

    def _runs_of(self, kind: str) -> Iterator[tuple[Order, Run]]:
        for order, _ in self._evidence.accepted.values():
            if order.kind == kind:
                yield from ((order, run) for run in self._evidence.runs.get(order.id, ()))

    def _check_rate(self) -> None:
        window: list[Run] = []
        for run in sorted((run for _, run in self._runs_of("rated")), key=lambda run: run.began):
            window = [*(other for other in window if other.began > run.began - 1), run]
            self.ledger.most_starts = max(self.ledger.most_starts, len(window))
            if len(window) > STARTS_PER_SECOND:
                span = run.began - window[-1 - STARTS_PER_SECOND].began
                self.ledger.over_rate.append(
                    f"{run.task_id} made {STARTS_PER_SECOND + 1} starts in {span:.3f} s"
                )

    def _check_max_running(self) -> None:
        running: defaultdict[int, list[Run]] = defaultdict(list)
        for order, run in sorted(self._runs_of("capped"), key=lambda pair: pair[1].began):
            together = running[order.fields["payload"]["tenant"]]
            together[:] = [*(other for other in together if self._end_of(other) > run.began), run]
            awake = [other for other in together if not self._freeze_during(other)]
            self.ledger.most_running = max(self.ledger.most_running, len(awake))
            if len(awake) > MAX_RUNNING_PER_TENANT:
                self.ledger.over_max_running.append(str(awake))
            elif len(together) > MAX_RUNNING_PER_TENANT:
                self.ledger.over_max_running_with_frozen += 1
