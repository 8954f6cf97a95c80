"""One run: fresh servers, a scratch folder, and the trial in the contender's own interpreter."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from bench.contenders import Contender
from bench.environments import interpreter_for
from bench.outcome import OUTCOME_FILE, Outcome
from bench.postgres import private_postgres
from bench.processes import REPOSITORY, STATE_DIRECTORY
from bench.redis_server import private_redis
from bench.rows import Row


def run_once(row: Row, contender: Contender, fill_limit_seconds: float) -> Outcome:
    scenario = replace(
        row.scenario_for(contender),
        adapter=contender.adapter,
        variant=contender.variant,
        fill_limit_seconds=fill_limit_seconds,
    )
    # The developer's own settings must not replace the defaults.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("WORKQUEUE_")}
    scratch = Path(tempfile.mkdtemp(prefix=f"workqueue-bench-{row.name}-{contender.name}-"))
    try:
        postgres = private_postgres() if contender.on_postgres else nullcontext("")
        with private_redis(scratch) as url, postgres as postgres_url:
            given = {**scenario.to_environment(), "REDIS_URL": url, "PYTHONPATH": str(REPOSITORY)}
            given["BENCH_POSTGRES_URL"] = postgres_url
            succeeded = _run_trial(interpreter_for(contender), scratch, inherited | given)
        if succeeded:
            return Outcome(**json.loads((scratch / OUTCOME_FILE).read_text()))
        kept = STATE_DIRECTORY / "failures" / f"{row.name}-{contender.name}"
        shutil.copytree(scratch, kept, dirs_exist_ok=True)
        return Outcome(note=f"failed, see {kept.relative_to(REPOSITORY)}", failed=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _run_trial(python: Path, scratch: Path, environment: dict[str, str]) -> bool:
    with (scratch / "trial.log").open("wb") as log:
        command = [str(python), "-m", "bench.trial"]
        trial = subprocess.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=log)
    try:
        return trial.wait() == 0
    finally:
        trial.terminate()  # Not kill: an interrupted trial still has its workers to end.
        trial.wait()
