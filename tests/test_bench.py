"""The benchmark's arithmetic and instruments. Nothing here measures WorkQueue."""

import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest

from bench import chart, report, results, schedule
from bench.contenders import CONTENDERS
from bench.outcome import Outcome
from bench.processes import LOOPBACK, REPOSITORY
from bench.rows import ROWS
from bench.trial import proxy


@pytest.fixture
def run_heat(monkeypatch, tmp_path):
    """Run a row on scripted figures, and return who ran, in order."""
    monkeypatch.setattr(results, "STATE_DIRECTORY", tmp_path)

    def run(row, figures):
        order = []

        def run_once(row, contender, fill_limit):
            order.append(contender.name)
            return Outcome(figures[contender.name][order.count(contender.name) - 1])

        monkeypatch.setattr(schedule, "run_once", run_once)
        schedule.Heat(ROWS[row], list(figures), max(map(len, figures.values())), 60).run()
        return order

    return run


def test_every_goal_has_a_rival_in_a_default_run():
    for row in ROWS.values():
        assert set(row.everyone) <= set(CONTENDERS)
        for goal in row.goals:
            assert set(goal.rivals) & set(ROWS[goal.row or row.name].entrants), row.name


def test_a_ratio_is_the_median_of_the_turns(run_heat):
    run_heat("keys", {"workqueue": [50, 100, 40], "workqueue-plain": [100, 200, 200]})
    [comparison] = results.comparisons()
    assert (comparison.ratio, comparison.in_turns, comparison.met) == (0.5, True, True)


def test_figures_of_different_runs_are_not_paired(run_heat):
    run_heat("keys", {"workqueue": [50], "workqueue-plain": [100]})
    run_heat("keys", {"workqueue": [30]})
    [comparison] = results.comparisons()
    assert (comparison.ratio, comparison.in_turns, comparison.met) == (0.3, False, False)


def test_only_the_leaders_run_again(run_heat):
    figures = {"workqueue": [9, 9], "arq": [1], "saq": [5, 5], "taskiq": [4.5, 4.5]}
    assert run_heat("aenqueue", figures)[4:] == ["workqueue", "saq", "taskiq"]


def test_a_share_reads_as_a_percentage(run_heat):
    run_heat("far-2ms", {"workqueue": [540], "threads": [600]})
    [comparison] = results.comparisons()
    assert (report.ratio_text(comparison), report.goal_text(comparison)) == ("90.0%", "95%")
    assert "90.0%" in chart.svg([comparison])


def test_the_tally_adds_up_over_processes(tmp_path):
    program = """
import os
from bench.trial import tally
tally.note_success()
for _ in range(3):
    if os.fork() == 0:
        for _ in range(1000):
            tally.note_success()
        os._exit(0)
for _ in range(3):
    os.wait()
print(tally.successes())
"""
    environment = {"PYTHONPATH": str(REPOSITORY)}
    count = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert int(count) == 3001


def test_the_proxy_adds_its_round_trip(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    with (
        socket.create_server((LOOPBACK, 0)) as server,
        proxy.delayed(f"redis://{LOOPBACK}:{server.getsockname()[1]}/0", 50) as url,
        socket.create_connection((LOOPBACK, urlsplit(url).port), timeout=10) as client,
    ):
        server.accept()[0].close()  # The probe that found the proxy listening.
        with server.accept()[0] as far_end:
            started = time.monotonic()
            client.sendall(b"ping")
            far_end.sendall(far_end.recv(4))
            assert client.recv(4) == b"ping"
            assert time.monotonic() - started >= 0.05
