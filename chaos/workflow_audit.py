"""The ledger's rows for steps, signals and the children of maps."""

from collections.abc import Iterator

from chaos.evidence import Evidence
from chaos.journal import Run
from chaos.rules_audit import IsFrozen
from chaos.workload import CHILDREN, STEPS, VOTES


def _workflows(evidence: Evidence) -> list[str]:
    return [order.id for order, *_ in evidence.accepted.values() if order.kind == "workflow"]


def _notes(evidence: Evidence, task_id: str, subject: str) -> list[Run]:
    return evidence.runs.get(f"{task_id}/{subject}", [])


def repeated_steps(evidence: Evidence, is_frozen: IsFrozen) -> Iterator[str]:
    """A step is stored once it has returned. Only a frozen worker may not know that."""
    for task_id, name in ((task_id, name) for task_id in _workflows(evidence) for name in STEPS):
        returns = _notes(evidence, task_id, f"got {name}")
        if len({note.value for note in returns}) > 1:
            yield f"the step {name} of {task_id} had two values"
        for run in _notes(evidence, task_id, name):
            if returns and run.began > returns[0].began and not is_frozen(run):
                yield f"the step {name} of {task_id} ran again: {run}"


def wrong_signals(evidence: Evidence) -> Iterator[str]:
    """Every run that gets that far must hear each vote in order, and then no more."""
    for task_id in _workflows(evidence):
        heard = {note.value for note in _notes(evidence, task_id, "votes")}
        if heard != {str([*VOTES, None])}:
            yield f"{task_id} heard {sorted(map(str, heard))}"


def repeated_children(evidence: Evidence) -> Iterator[str]:
    """Each child notes its id, which is also its result."""
    for task_id in _workflows(evidence):
        runs = [_notes(evidence, task_id, f"child {index}") for index in range(CHILDREN)]
        ids = [child_id for each in runs for child_id in {run.value for run in each}]
        results = {note.value for note in _notes(evidence, task_id, "got children")}
        if len(ids) != CHILDREN or results != {str(ids)}:
            yield f"{task_id} had the children {ids}, and got {results}"
