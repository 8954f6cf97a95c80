"""The rows of the benchmark: the work, who does it, and the goals. The report keeps this order."""

from bench.rows import drains, enqueues, waits, workloads
from bench.rows.model import Goal, Row

__all__ = ["ROWS", "Goal", "Row"]

ROWS = {row.name: row for group in (workloads, enqueues, drains, waits) for row in group.ROWS}
