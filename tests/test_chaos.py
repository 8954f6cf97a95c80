"""The chaos run and the soak, cut short; and that each of their checks can fail."""

import re
import signal
import subprocess
import sys
import time

import pytest

from chaos.evidence import Accepted, Evidence, Outcome
from chaos.faults import FREEZE_WORKER, KILL_WORKER, Fault
from chaos.forks import CHILDREN, TASKS_EACH
from chaos.handlers import PLANNED_ERROR, STARTS_PER_SECOND
from chaos.journal import FOLDER_VARIABLE, Run, read_runs
from chaos.ledger import audit
from chaos.rig import APPLICATION
from chaos.soak import HANDLES, MEMORY, trend
from chaos.workload import Order
from tests.support.project import ROOT
from tests.support.waiting import eventually


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Runs a command of the chaos package. Returns how it ended, and its table's rows."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def run(command):
        module, *options = command.split()
        done = subprocess.run(
            [sys.executable, "-m", module, *options], cwd=ROOT, capture_output=True, text=True
        )
        print(done.stdout, done.stderr)
        return done, re.findall(r"^\| (.+) \| (.+) \|$", done.stdout.replace("*", ""), re.M)[2:]

    return run


def as_counts(rows):
    return {title: int(count.replace(",", "")) for title, count in rows}


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_the_promise_holds_through_a_minute_of_faults(trial):
    done, rows = trial("chaos.run --tasks 12000 --faults 24 --rate 400")

    counts = as_counts(rows)
    assert done.returncode == 0
    assert counts["Tasks accepted"] == 12_000 + 2 * (CHILDREN * TASKS_EACH + 2)
    assert counts["Faults"] >= 24
    assert counts["Requests sent again"] > 0
    assert counts["Tasks that expired"] > 0
    assert counts["… workflows"] > 0
    assert counts["… after kill -9 of a worker"] > 0


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("breakage", "row"),
    [
        ("lose", "Accepted tasks lost"),
        ("blame", "Tasks failed for something other than their own handler"),
    ],
)
def test_the_run_fails_on_a_broken_engine(trial, breakage, row):
    done, rows = trial(f"chaos.run --tasks 5000 --faults 24 --break-recovery {breakage}")

    assert done.returncode == 1
    assert as_counts(rows)[row] > 0


def test_a_paused_worker_does_not_break_a_rate_limit_when_it_wakes(project, server, wq, tmp_path):
    project.env[FOLDER_VARIABLE] = journal = tmp_path / "journal"
    journal.mkdir()
    worker = project.worker(APPLICATION, WORKQUEUE_CONCURRENCY=20, WORKQUEUE_CHILD_PROCESSES=1)
    eventually(lambda: server.client.info("clients")["blocked_clients"])

    worker.signal(signal.SIGSTOP)  # the claim behind its BLPOP goes ahead without it
    wq.enqueue_many([{"type": "rated"}] * 60)
    time.sleep(1.3)
    worker.signal(signal.SIGCONT)
    eventually(lambda: project.count("completed") == 60)

    starts = [run.began for runs in read_runs(journal).values() for run in runs]
    busiest = max(sum(start <= other < start + 1 for other in starts) for start in starts)
    assert busiest <= STARTS_PER_SECOND


@pytest.mark.slow
def test_the_soak_measures_every_process_and_ends_every_task(trial):
    done, rows = trial("chaos.soak --seconds 5 --rate 200")

    accepted, ended = re.search(r"([\d,]+) tasks accepted and ([\d,]+) ended", done.stdout).groups()
    assert accepted == ended != "0"
    assert {row.split(" | ")[0] for row, _ in rows} == {"Producer", "Worker", "Redis"}


def test_the_soak_allows_a_warm_up_and_spikes_but_no_steady_growth():
    assert trend(MEMORY, [30, 40, 50] + [60] * 45 + [90, 60]).is_flat
    assert not trend(MEMORY, [60 + step / 10 for step in range(50)]).is_flat
    assert not trend(HANDLES, [20 + step // 10 for step in range(50)]).is_flat


class Story:
    """Evidence made up for the ledger. Tasks are sent at time 0."""

    def __init__(self, *faults):
        self.evidence = Evidence({}, {}, list(faults), {}, {})

    def task(
        self,
        *spans,
        kind="sync",
        state="completed",
        winner=-1,
        parent_results=(),
        error=None,
        crashed=(),
        update=None,
        **fields,
    ):
        """Each span is a run: its worker, when it began and when it ended."""
        task_id = f"task-{len(self.evidence.accepted)}"
        order = Order(task_id, kind, {"type": kind, "payload": {"tenant": 1}, **fields})
        runs = [
            Run(f"{task_id}/{attempt}", task_id, worker, attempt, 0, list(parent_results), *times)
            for attempt, (worker, *times) in enumerate(spans, 1)
        ]
        for run in runs:
            run.update = update
        self.evidence.accepted[task_id] = Accepted(order, 0)
        self.evidence.runs[task_id] = runs
        if state:
            self.evidence.outcomes[task_id] = Outcome(
                state, runs[winner].name if runs else None, crashed, error
            )
        return self

    def breaches(self):
        findings = vars(audit(self.evidence))
        return {name for name, lines in findings.items() if isinstance(lines, list) and lines}


def killed(worker=1):
    return Fault(KILL_WORKER, 2, 2.1, worker)


def frozen():
    return Fault(FREEZE_WORKER, 2, 8, worker=1)


def with_parent(span, **child):
    return Story().task((1, 1, 2)).task(span, depends_on=["task-0"], **child)


def in_order(*spans):
    story = Story()
    for span in spans:
        story.task(span, kind="ordered", payload={"account": 1})
    return story


def updated(*versions):
    story = Story()
    for sent, version in enumerate(versions):
        payload = {"document": 1, "version": sent}
        story.task((1, sent, sent + 0.5), kind="update", payload=payload, update=(1, version))
    return story


def workflow(**changes):
    """Each note is a time and a value."""
    story = Story().task((1, 8, 9), kind="workflow")
    notes = {
        "first": [(1, None)],
        "got first": [(2, "a"), (3, "a")],
        "votes": [(4, "[1, 2, None]")],
        "got children": [(5, "['c0', 'c1', 'c2']")],
        **{f"child {index}": [(4, f"c{index}")] for index in range(3)},
    } | {subject.replace("_", " "): value for subject, value in changes.items()}
    for subject, each in notes.items():
        runs = [Run("", "", 1, 1, 0, [], at, at, value=value) for at, value in each]
        story.evidence.runs[f"task-0/{subject}"] = runs
    return story


def test_the_ledger_allows_what_keeps_its_order_its_last_update_and_its_deadline():
    assert workflow().breaches() == set()
    assert in_order((1, 1, 2), (2, 2.5, 3)).breaches() == updated(0, 0, 2).breaches() == set()
    assert Story(killed()).task((2, 9, 10), expires=3).breaches() == set()


@pytest.mark.parametrize(
    ("story", "breach"),
    [
        (Story().task((1, 1, 2), state=None), "lost"),
        (Story(killed()).task((1, 1, None)), "lost"),
        (in_order((1, 3, 4), (2, 1, 2)), "out_of_order"),
        (in_order((1, 1, 3), (2, 2, 4)), "out_of_order"),
        (updated(0, 2, 1), "lost_updates"),
        (workflow(first=[(1, None), (2.5, None)]), "repeated_steps"),
        (workflow(got_first=[(2, "a"), (3, "b")]), "repeated_steps"),
        (workflow(votes=[(4, "[1, 2, 2]")]), "wrong_signals"),
        (workflow(votes=[]), "wrong_signals"),
        (workflow(child_1=[(4, "c1"), (4, "c9")]), "repeated_children"),
        (Story().task((1, 2, 3), expires=1), "started_expired"),
        (Story().task(state="pending"), "stranded"),
        (Story().task(state="failed", error="unsupported task type: video"), "wrongly_failed"),
        (Story().task((1, 1, 9), state="failed", error="timed out after 4 s"), "wrongly_failed"),
        (Story().task(state="failed", error="its worker died", crashed=(1,) * 4), "wrongly_failed"),
        (Story().task((1, 1, 2), kind="doomed"), "wrong_outcomes"),
        (Story(killed()).task((1, 1, 1.5), (2, 6, 7), winner=0), "wrong_outcomes"),
        (with_parent((1, 3, 4), parent_results=["another run's"]), "wrong_outcomes"),
        (with_parent((1, 1.5, 4), parent_results=["task-0/1"]), "early"),
        (Story().task((1, 1, 2), delay=1.5), "early"),
        (Story(killed(worker=3)).task((1, 1, 2), (2, 6, 7)), "untraced_repeats"),
        (Story(killed()).task((1, 1, 1.2), (2, 1.5, 1.6)), "untraced_repeats"),
    ],
)
def test_the_ledger_names_each_breach(story, breach):
    assert story.breaches() == {breach}


def test_the_ledger_allows_a_late_success_and_retries_that_ran_out():
    story = Story(frozen(), killed(worker=3)).task((1, 1, 9), (2, 6, 10), winner=0)
    story.task(state="failed", error="its worker died while running it", crashed=(3,) * 4)
    story.task(kind="priced", state="failed", error="payload.currency is not expected")
    story.task((2, 1, 2), kind="doomed", state="failed", error=PLANNED_ERROR)

    ledger = audit(story.evidence)
    assert story.breaches() == set()
    assert (ledger.late_successes, ledger.failed_by_crashes, ledger.failed_by_misfit) == (1, 1, 1)


def test_the_ledger_notices_a_task_that_ended_twice():
    story = Story().task((1, 1, 2))
    story.evidence.endings["completed"] = 2

    assert story.breaches() == {"wrong_outcomes"}


def test_the_ledger_slides_its_window_over_the_starts():
    story = Story()
    for _ in range(STARTS_PER_SECOND):
        story.task((1, 1.9, 2), kind="rated")
    assert story.breaches() == set()

    assert story.task((2, 2.8, 3), kind="rated").breaches() == {"over_rate"}


@pytest.mark.parametrize(("faults", "breaches"), [([], {"over_max_running"}), ([frozen()], set())])
def test_only_a_frozen_run_may_exceed_max_running(faults, breaches):
    story = Story(*faults)
    for span in ((1, 1, 9), (2, 6, 7), (3, 6.5, 7)):
        story.task(span, kind="capped")

    assert story.breaches() == breaches
    assert audit(story.evidence).over_max_running_with_frozen == len(faults)


def test_repeats_are_traced_to_their_faults_and_counted_apart():
    story = Story(frozen(), killed(worker=3))
    story.task((1, 1, 9), (2, 6, 7)).task((3, 1, None), (2, 6, 7))

    ledger = audit(story.evidence)
    assert story.breaches() == set()
    assert ledger.repeats == {FREEZE_WORKER: 1, KILL_WORKER: 1}
    assert ledger.overlaps_with_frozen == 1
