"""WorkQueue on trial: `python -m chaos.run` under faults, `python -m chaos.soak` over time."""
