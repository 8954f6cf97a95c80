"""Holds the outcomes in Redis against what the sender, the handlers and the faults recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from chaos.evidence import Evidence, Outcome
from chaos.faults import BLOCK_LOOP, FREEZE_WORKER, KEEP_GIL, Fault
from chaos.handlers import MAX_RUNNING_PER_TENANT, PLANNED_ERROR, RETRIES, STARTS_PER_SECOND
from chaos.journal import Run
from chaos.rules_audit import lost_updates, out_of_order, started_expired
from chaos.workflow_audit import repeated_children, repeated_steps, wrong_signals
from chaos.workload import Order

MAX_CRASHES = 5
# A run whose worker froze just before the handler's first line begins this soon after the thaw.
_WAKING_SECONDS = 0.5
# A worker whose event loop is blocked has restarted by then, unless another fault delays it.
_BLOCKED_SECONDS = 25
_FREEZES = (FREEZE_WORKER, KEEP_GIL)
# The kinds of task that are meant to fail, and how.
_OWN_ERRORS = {"doomed": PLANNED_ERROR, "block_loop": "timed out after 2 s"}


@dataclass
class Ledger:
    """Each list has a line for every breach of the promise. The rest is allowed by it."""

    lost: list[str] = field(default_factory=list)
    stranded: list[str] = field(default_factory=list)
    wrongly_failed: list[str] = field(default_factory=list)
    wrong_outcomes: list[str] = field(default_factory=list)
    early: list[str] = field(default_factory=list)
    over_rate: list[str] = field(default_factory=list)
    over_max_running: list[str] = field(default_factory=list)
    untraced_repeats: list[str] = field(default_factory=list)
    out_of_order: list[str] = field(default_factory=list)
    lost_updates: list[str] = field(default_factory=list)
    started_expired: list[str] = field(default_factory=list)
    repeated_steps: list[str] = field(default_factory=list)
    wrong_signals: list[str] = field(default_factory=list)
    repeated_children: list[str] = field(default_factory=list)

    repeats: Counter[str] = field(default_factory=Counter)
    overlaps_with_frozen: int = 0
    over_max_running_with_frozen: int = 0
    failed_by_crashes: int = 0
    failed_by_misfit: int = 0
    late_successes: int = 0
    expired: int = 0
    most_starts: int = 0
    most_running: int = 0


def audit(evidence: Evidence) -> Ledger:
    return _Audit(evidence).ledger


class _Audit:
    def __init__(self, evidence: Evidence) -> None:
        self.ledger = Ledger()
        self._evidence = evidence
        self._faults_of: defaultdict[int | None, list[Fault]] = defaultdict(list)
        faults = [*self._faults_by_handlers(), *evidence.faults]  # the later is blamed first
        for fault in faults:
            self._faults_of[fault.worker].append(fault)
        for order, first_sent, _ in evidence.accepted.values():
            if order.kind == "update":  # it is no task of its own
                continue
            runs = evidence.runs.get(order.id, [])
            self._check_outcome(order, runs)
            self._check_start(order, first_sent, runs)
            self._trace_repeats(runs)
        self._check_endings()
        self._check_rate()
        self._check_max_running()
        self.ledger.out_of_order += out_of_order(evidence, self._freeze_during)
        self.ledger.lost_updates += lost_updates(evidence, self._freeze_during)
        self.ledger.started_expired += started_expired(replace(evidence, faults=faults))
        self.ledger.repeated_steps += repeated_steps(evidence, self._freeze_during)
        self.ledger.wrong_signals += wrong_signals(evidence)
        self.ledger.repeated_children += repeated_children(evidence)

    def _faults_by_handlers(self) -> Iterator[Fault]:
        """Which worker such a task hit, and when, only its runs show."""
        for _, run in self._runs_of("keep_gil"):
            yield Fault(KEEP_GIL, run.began, run.ended or run.began + _BLOCKED_SECONDS, run.worker)
        for _, run in self._runs_of("block_loop"):
            yield Fault(BLOCK_LOOP, run.began, run.began + _BLOCKED_SECONDS, run.worker)

    def _check_outcome(self, order: Order, runs: list[Run]) -> None:
        ledger, outcome = self.ledger, self._evidence.outcomes.get(order.id)
        if outcome is None:
            ledger.lost.append(f"{order.id} is not in Redis")
        elif self._was_failed_by_crashes(order.id):
            ledger.failed_by_crashes += 1
        elif "expires" in order.fields and "expired" in str(outcome.error) and not runs:
            ledger.expired += 1
        elif self._never_fit(order.id):
            ledger.failed_by_misfit += 1
        elif outcome.state == "failed" and not (
            runs and outcome.error == _OWN_ERRORS.get(order.kind)
        ):
            ledger.wrongly_failed.append(f"{order.id}: {outcome.error}")
        elif outcome.state not in ("completed", "failed", "canceled"):
            if not (outcome.state == "blocked" and self._waits_for_failed_task(order)):
                ledger.stranded.append(f"{order.id} is {outcome.state}")
        elif order.kind == "block_loop" and outcome.state == "failed":
            return
        elif not any(run.ended for run in runs):
            ledger.lost.append(f"{order.id} is {outcome.state}, but never ran to its end")
        elif flaw := self._flaw_in(order, outcome, runs):
            ledger.wrong_outcomes.append(f"{order.id} {flaw}: {outcome}, {runs}")

    def _was_failed_by_crashes(self, task_id: str) -> bool:
        """Of the few attempts that Redis keeps, the last is the failure itself."""
        outcome = self._evidence.outcomes[task_id]
        crashes = sum(bool(self._faults_of[pid]) for pid in outcome.crashed_workers)
        return self._ran_out_of_retries(outcome, "its worker died") and crashes >= MAX_CRASHES - 1

    def _never_fit(self, task_id: str) -> bool:
        is_misfit = self._ran_out_of_retries(self._evidence.outcomes[task_id], "is not expected")
        return is_misfit and not self._evidence.runs.get(task_id)

    @staticmethod
    def _ran_out_of_retries(outcome: Outcome, cause: str) -> bool:
        return (
            outcome.state == "failed" and not outcome.retries_left and cause in str(outcome.error)
        )

    def _waits_for_failed_task(self, order: Order) -> bool:
        """Whether the failure was right is judged with that task."""
        return any(
            self._evidence.outcomes.get(parent, Outcome("lost")).state == "failed"
            or self._waits_for_failed_task(self._evidence.accepted[parent].order)
            for parent in order.fields.get("depends_on", ())
        )

    def _flaw_in(self, order: Order, outcome: Outcome, runs: list[Run]) -> str | None:
        if outcome.state != ("failed" if order.kind in _OWN_ERRORS else "completed"):
            return "ended in the wrong state"
        planned_runs = RETRIES + 1 if order.fields["type"] == "failing" else 1
        planned_runs += order.fields.get("payload", {}).get("fails_once", False)
        may_use_more = order.kind == "priced" or len(runs) >= MAX_CRASHES
        if len({run.retries_left for run in runs}) != planned_runs and not may_use_more:
            return "used the wrong number of retries"
        if outcome.state == "failed":
            return None
        winner = next((run for run in runs if run.ended and run.name == outcome.result), None)
        if winner is None:
            return "has a result that none of its runs gave"
        # A run can begin late on a frozen worker, and a forgiven crash gives its number back.
        if later := [r for r in runs if r.attempt > winner.attempt and r.began > winner.began]:
            if not self._froze_between(winner, later[0]):
                return "has the result of a run that had no reason to be late"
            self.ledger.late_successes += 1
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
            if fault.kind in _FREEZES and run.began < self._end_of(earlier):
                self.ledger.overlaps_with_frozen += 1

    def _fault_between(self, worker: int, start: float, end: float) -> Fault | None:
        faults = reversed(self._faults_of[worker])
        return next((fault for fault in faults if fault.began < end and fault.ended > start), None)

    def _freeze_during(self, run: Run) -> Fault | None:
        for fault in self._faults_of[run.worker]:
            overlaps = fault.began < self._end_of(run) and run.began < fault.ended + _WAKING_SECONDS
            if overlaps and fault.kind in _FREEZES:
                return fault
        return None

    def _froze_between(self, earlier: Run, later: Run) -> bool:
        freezes = (fault for fault in self._faults_of[earlier.worker] if fault.kind in _FREEZES)
        return any(
            f.began < later.began and earlier.began < f.ended + _WAKING_SECONDS for f in freezes
        )

    def _end_of(self, run: Run) -> float:
        deaths = (f.ended for f in self._faults_of[run.worker] if f.kind not in _FREEZES)
        return run.ended or min((at for at in deaths if at > run.began), default=float("inf"))

    def _runs_of(self, kind: str) -> Iterator[tuple[Order, Run]]:
        for order, *_ in self._evidence.accepted.values():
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
