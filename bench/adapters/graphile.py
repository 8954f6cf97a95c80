"""graphile-worker, on Node.js and Postgres: concurrency 100, a local queue of 2,000, completions
batched for 25 ms, no logging; a longer warm-up, for the JIT compiler. Finished: deleted from its
table.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.adapters import SCENARIO
from bench.adapters.on_postgres import PostgresAdapter
from bench.trial.payloads import Data

# The packages are installed beside this environment's Python.
COMMAND = ["node", str(Path(__file__).with_suffix(".mjs")), sys.prefix]
ADD_JOBS = """
SELECT count(*) FROM graphile_worker.add_jobs(
    ARRAY(SELECT json_populate_recordset(NULL::graphile_worker.job_spec, %s::json))
)"""


class GraphileAdapter(PostgresAdapter):
    async def connect(self) -> None:
        self._migrate()

    def _migrate(self) -> None:
        subprocess.run([*COMMAND, "migrate"], check=True)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        jobs = [{"identifier": "job", "payload": data} for data in bulk]
        self.database.execute(ADD_JOBS, [json.dumps(jobs)])

    def worker_command(self) -> list[str]:
        return COMMAND

    def has_begun(self) -> bool:
        return Path("begun").exists()

    def finished(self) -> int:
        return SCENARIO.backlog - self.count("graphile_worker._private_jobs")


ADAPTER = GraphileAdapter()
