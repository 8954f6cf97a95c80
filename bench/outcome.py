"""What one run yields: a figure, or the reason that there is none."""

from dataclasses import dataclass

OUTCOME_FILE = "outcome.json"  # In the run's scratch folder.


@dataclass(frozen=True)
class Outcome:
    value: float | None = None
    note: str = ""
    at_least: bool = False  # The run was cut off at `value`.
    failed: bool = False
    turn: str = ""  # The same for runs that were made one after the other.


class NoFigureError(Exception):
    """The contender has no figure on this row, for a reason that another run would not change."""
