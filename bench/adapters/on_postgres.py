"""What the contenders that keep their tasks in Postgres share."""

from functools import cached_property
from typing import Any

import psycopg

from bench.adapters import POSTGRES_URL, Adapter


class PostgresAdapter(Adapter):
    fills_in_bulk = True
    first_pause_seconds = 0.5  # A count scans a table, on the cores that the worker needs.

    @cached_property
    def database(self) -> Any:
        return psycopg.connect(POSTGRES_URL, autocommit=True)

    def after_filling(self) -> None:
        self.database.execute("VACUUM ANALYZE")  # As autovacuum would have, given time.

    def count(self, rows: str) -> int:
        return int(self.database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])
