"""The ledger's rows for order, debounce and expiry."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

from chaos.evidence import Evidence
from chaos.journal import Run

# From a worker's last look at the clock to its handler's first line.
_STARTING_SECONDS = 0.1

IsFrozen = Callable[[Run], object]


def out_of_order(evidence: Evidence, is_frozen: IsFrozen) -> Iterator[str]:
    """One sender sends them in turn, so `accepted` has each key's tasks in their order."""
    by_key: defaultdict[int, list[list[Run]]] = defaultdict(list)
    for order, *_ in evidence.accepted.values():
        if order.kind == "ordered":
            runs = [run for run in evidence.runs.get(order.id, ()) if not is_frozen(run)]
            by_key[order.fields["payload"]["account"]] += filter(None, [runs])
    for earlier, later in (*pairwise(tasks) for tasks in by_key.values()):
        if any((run.ended or run.began) > later[0].began for run in earlier):
            yield f"{later[0].task_id} began before {earlier[0].task_id} had ended"


def lost_updates(evidence: Evidence, is_frozen: IsFrozen) -> Iterator[str]:
    """Each document's last version must have run to its end, and no older one after it."""
    last_sent = {
        order.fields["payload"]["document"]: order.fields["payload"]["version"]
        for order, *_ in evidence.accepted.values()
        if order.kind == "update"
    }
    saved: defaultdict[int, list[tuple[Run, int]]] = defaultdict(list)
    for run in sorted((*runs for runs in evidence.runs.values()), key=lambda run: run.began):
        if run.update and run.ended:
            saved[run.update[0]].append((run, run.update[1]))
    for document, version in last_sent.items():
        versions = [each for run, each in saved[document] if each == version or not is_frozen(run)]
        if versions[-1:] != [version]:
            yield f"document {document} ended at {versions[-1:]}, not at {version}"


def started_expired(evidence: Evidence) -> Iterator[str]:
    """A task that a worker may have held when it died is recovered, whatever its deadline."""
    of_workers = [fault for fault in evidence.faults if fault.worker]
    for order, first_sent, heard in evidence.accepted.values():
        if "expires" not in order.fields or not (runs := evidence.runs.get(order.id)):
            continue
        deadline = heard + order.fields["expires"]
        was_at_risk = any(
            fault.began < deadline and fault.ended > first_sent for fault in of_workers
        )
        if runs[0].began > deadline + _STARTING_SECONDS and not was_at_risk:
            yield f"{order.id} began {runs[0].began - deadline:.3f} s after it had expired"
