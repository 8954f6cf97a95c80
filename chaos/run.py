"""`python -m chaos.run`: tasks of every kind arrive while faults are dealt; then the audit."""

import itertools
import random
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import click

from chaos.broken import BREAKAGE_VARIABLE, BREAKAGES
from chaos.evidence import Accepted, Evidence, Outcome
from chaos.faults import LEASE, Fleet
from chaos.handlers import MAX_RUNNING_PER_TENANT, STARTS_PER_SECOND
from chaos.journal import FOLDER_VARIABLE, read_runs
from chaos.leaks import clear_out, find_leaks, wait_for_zero
from chaos.ledger import Ledger, audit
from chaos.rig import APPLICATION, Rig, new_rig
from chaos.sender import Sender
from chaos.table import markdown_table
from chaos.workload import Order, orders
from workqueue.errors import TaskNotFound
from workqueue.model.task import ENDED_STATES, STATES
from workqueue.model.views import TaskInfo

_LIVE_STATES = [state for state in STATES if state not in ENDED_STATES]
# Tasks are stranded once none has ended for this long, with every process up and no new fault.
_PATIENCE = 4 * LEASE
_SHOWN_PER_BREACH = 5


def _send_under_faults(
    rig: Rig, fleet: Fleet, seed: int, tasks: int, faults: int, rate: float
) -> tuple[dict[str, Accepted], int]:
    """Returns what was accepted, and how many requests were sent again."""
    accepted: dict[str, Accepted] = {}

    def note(batch: list[Order], first_sent: float) -> None:
        heard = time.monotonic()
        accepted.update((order.id, Accepted(order, first_sent, heard)) for order in batch)

    # Faults are tied to positions in the stream, so that a slow machine gets the same mix.
    dice = random.Random(seed)
    positions = [tasks * (number + dice.random()) / faults for number in range(faults)]
    with Sender(rig.url, itertools.islice(orders(seed), tasks), rate, note) as sender:
        for number, (position, kind) in enumerate(zip(positions, fleet.kinds(), strict=False), 1):
            sender.allowed = position + tasks / faults
            while sender.sent < position and not sender.is_done():
                time.sleep(0.002)
            time.sleep(dice.uniform(0, 0.02))
            fleet.deal(kind)
            click.echo(f"Fault {number} of {faults}, at task {sender.sent:,}: {kind}", err=True)
        sender.allowed = tasks
        while not sender.is_done():
            time.sleep(0.05)
    return accepted, sender.resends


def _outcome(task: TaskInfo) -> Outcome:
    # A worker's id is host-pid-random.
    died = [attempt.worker for attempt in task.attempts if attempt.error == "its worker died"]
    pids = tuple(int(name.split("-")[-2]) for name in died)
    return Outcome(task.state, task.result, pids, task.error, task.retries)


def _read_outcomes(rig: Rig, ids: list[str]) -> tuple[dict[str, Outcome], dict[str, int]]:
    admin = rig.project.wq.admin
    outcomes = {task.id: _outcome(task) for task in admin.iter_tasks()}
    # A task that is in no list or index shows only when asked for by name.
    for task_id in set(ids) - outcomes.keys():
        with suppress(TaskNotFound):
            outcomes[task_id] = _outcome(admin.get(task_id))
    return outcomes, {"completed": rig.count("total_done"), "failed": rig.count("total_failed")}


def _breaches(ledger: Ledger, leaks: list[str], exits: list[str]) -> dict[str, list[str]]:
    return {
        "Accepted tasks lost": ledger.lost,
        "Tasks stranded": ledger.stranded,
        "Tasks failed for something other than their own handler": ledger.wrongly_failed,
        "Tasks with a wrong or second outcome": ledger.wrong_outcomes,
        "Tasks started before their time or their parents": ledger.early,
        "Starts over the rate limit": ledger.over_rate,
        "Starts over `max_running`": ledger.over_max_running,
        "Tasks started out of their key's order": ledger.out_of_order,
        "Debounced documents whose last update was lost": ledger.lost_updates,
        "Tasks started after they had expired": ledger.started_expired,
        "Stored steps that ran again": ledger.repeated_steps,
        "Workflows that lost a signal, or got one twice": ledger.wrong_signals,
        "Maps that made a child twice, or got a wrong result": ledger.repeated_children,
        "Repeated runs not traced to a fault": ledger.untraced_repeats,
        "Keys and counts leaked": leaks,
        "Processes that failed by themselves": exits,
    }


def _allowed(ledger: Ledger) -> dict[str, int]:
    return {
        "Repeated runs": ledger.repeats.total(),
        **{f"… after {kind}": count for kind, count in sorted(ledger.repeats.items())},
        "Runs that overlapped the same task on a frozen worker": ledger.overlaps_with_frozen,
        "Starts beside a frozen run, beyond `max_running`": ledger.over_max_running_with_frozen,
        "Tasks completed by a run whose lease had been taken back": ledger.late_successes,
        "Tasks that expired": ledger.expired,
        "Tasks whose retries ran out on crashes": ledger.failed_by_crashes,
        "Tasks whose retries ran out on a payload that never fit": ledger.failed_by_misfit,
        f"Most starts in a second (limit {STARTS_PER_SECOND})": ledger.most_starts,
        f"Most running at once (limit {MAX_RUNNING_PER_TENANT})": ledger.most_running,
    }


@click.command(context_settings={"show_default": True})
@click.option("--tasks", type=click.IntRange(1), default=100_000)
@click.option("--faults", type=click.IntRange(1), default=144, help="Shared among twelve kinds.")
@click.option("--rate", type=click.IntRange(1), default=650, help="Tasks sent per second.")
@click.option("--seed", default=1, help="Fixes the tasks and the order of the faults.")
@click.option("--break-recovery", type=click.Choice(BREAKAGES), help="The run should fail.")
def main(tasks: int, faults: int, rate: int, seed: int, break_recovery: str | None) -> None:
    """Send tasks while dealing faults, and exit with 1 if the delivery promise was broken."""
    began = time.monotonic()
    with new_rig("--appendonly", "yes", "--appendfsync", "always") as rig:
        journal = rig.folder / "journal"
        journal.mkdir()
        rig.project.env |= {
            FOLDER_VARIABLE: journal,
            BREAKAGE_VARIABLE: break_recovery,
            # The audit needs every outcome.
            "WORKQUEUE_COMPLETED_BYTES": "1TB",
            "WORKQUEUE_FAILED_BYTES": "1TB",
        }
        application = "chaos.broken:wq" if break_recovery else APPLICATION
        with closing(Fleet(rig, seed, application)) as fleet:
            fleet.wait_until_up()
            accepted, resends = _send_under_faults(rig, fleet, seed, tasks, faults, rate)
            fleet.finish_rollout()
            wait_for_zero(lambda: rig.count(*_LIVE_STATES), _PATIENCE)
            fleet.stop()
        (rig.folder / "faults.txt").write_text("".join(f"{fault}\n" for fault in fleet.faults))
        accepted |= {order.id: Accepted(order, 0) for order in fleet.orders}
        outcomes, endings = _read_outcomes(rig, list(accepted))
        ledger = audit(Evidence(accepted, read_runs(journal), fleet.faults, outcomes, endings))
        given = Counter(order.id for order in fleet.orders)
        ledger.lost += (f"{id} was given to two tasks" for id, count in given.items() if count > 1)
        clear_out(rig, list(accepted), _PATIENCE)
        breaches = _breaches(ledger, find_leaks(rig), fleet.unplanned_exits)
        rig.has_passed = not any(breaches.values())
        setting = rig.describe()

    for title, lines in breaches.items():
        for line in lines[:_SHOWN_PER_BREACH]:
            click.echo(f"{title}: {line}", err=True)
    dealt = Counter(fault.kind for fault in fleet.faults)
    rows = {
        "Tasks accepted": len(accepted),
        "… workflows": sum(order.kind == "workflow" for order, *_ in accepted.values()),
        "Requests sent again": resends,
        "Faults": dealt.total(),
        **{f"… {kind}": dealt[kind] for kind in sorted(dealt, key=str.lower)},
        **{f"**{title}**": len(lines) for title, lines in breaches.items()},
        **_allowed(ledger),
    }
    verdict = "Passed" if rig.has_passed else "FAILED"
    click.echo(f"{verdict}: seed {seed}, {time.monotonic() - began:.0f} s, {setting}.\n")
    click.echo(markdown_table(("Measure", "Count"), rows.items()))
    sys.exit(not rig.has_passed)


if __name__ == "__main__":
    main()
