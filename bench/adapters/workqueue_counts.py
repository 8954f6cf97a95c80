"""WorkQueue's count of finished tasks, read without its client."""

from bench.adapters import REDIS, SCENARIO
from bench.trial import tally


def completed() -> int:
    fields = [f"total-completed:{queue}" for queue in SCENARIO.queues or ["default"]]
    recorded = sum(int(count or 0) for count in REDIS.hmget("{task_queue}:meta", fields))
    return min(recorded, tally.successes())
