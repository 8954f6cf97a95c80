"""Drain a backlog of workflows of three no-op steps, at concurrency 100, beside DBOS.

Each run has one worker process and a fresh private server. Its first tenth is not timed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.contenders import Contender
from bench.environments import interpreter_for
from bench.postgres import postgres_version, private_postgres
from bench.processes import REPOSITORY, exit_on_signals, running, wait_until
from bench.redis_server import private_redis, server_version
from bench.workflows.tally import RATE_FILE

DBOS = Contender("dbos", "DBOS", "dbos", ("dbos==3.9.0",))
# Each takes some seconds.
OUR_COUNT, PEERS_COUNT = 30_000, 2000


def _rate(folder: Path, fill: list[str], work: list[str], **variables: str) -> float:
    variables |= {"PYTHONPATH": str(REPOSITORY), "PORT_WORKER": "off"}
    subprocess.run(fill, cwd=folder, env=variables, check=True, stderr=subprocess.DEVNULL)
    figure = folder / RATE_FILE
    figure.touch()
    with running(work, folder / "worker.log", variables):
        wait_until(figure.read_text, "the backlog to drain", timeout=300, interval=0.2)
    return float(figure.read_text())


def measure_ours(handler: str) -> float:
    fill = [sys.executable, "-m", "bench.workflows.ours"]
    work = [sys.executable, "-m", "workqueue", "worker", "bench.workflows.ours:wq"]
    with tempfile.TemporaryDirectory() as folder, private_redis(Path(folder)) as url:
        given = {"REDIS_URL": url, "BENCH_COUNT": str(OUR_COUNT), "BENCH_HANDLER": handler}
        return _rate(Path(folder), fill, work, **given)


def measure_dbos(handler: str) -> float:
    work = [str(interpreter_for(DBOS)), "-m", "bench.workflows.peer"]
    with tempfile.TemporaryDirectory() as folder, private_postgres() as url:
        given = {"BENCH_URL": url, "BENCH_COUNT": str(PEERS_COUNT), "BENCH_HANDLER": handler}
        return _rate(Path(folder), [*work, "fill"], work, **given)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.workflows", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="default: 3")
    runs = parser.parse_args().runs
    exit_on_signals()
    print(f"{server_version()}; {DBOS.requirements[0]} on {postgres_version()}; median of {runs}\n")
    print("| Workflows/s | WorkQueue | DBOS | Ratio |\n| --- | --- | --- | --- |")
    for handler, title in (("sync", "`def`"), ("async", "`async def`")):
        # In turns, so that a drift in the machine's speed falls on both alike.
        rates = [(measure_ours(handler), measure_dbos(handler)) for _ in range(runs)]
        ours, theirs = map(statistics.median, zip(*rates, strict=True))
        print(f"| {title} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}× |", flush=True)


main()
