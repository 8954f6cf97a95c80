"""However many tasks are in a state, no one script handles more than a step's worth.

bench/scale times the same moves with a million tasks.
"""

import re
import threading

import pytest

from tests.engine.jobs import TARGET, move_clock
from tests.support.waiting import eventually

COUNT = 5000
MAX_PER_SCRIPT = 2500  # a step each of completions, trimming and claims
DAY = 24 * 3600
_ID = re.compile(r"\b[0-9a-f]{24}\b")


def count_tasks_per_script(server, counts):
    with server.client.monitor() as monitor:
        counts.append(0)
        ids = set()
        while (command := monitor.next_command())["command"] != "ECHO done":
            if command["client_type"] != "lua":
                counts.append(len(ids))
                ids = set()
            elif command["command"].startswith(
                ("HSET {task_queue}:places", "HDEL {task_queue}:pl")
            ):
                ids.update(_ID.findall(command["command"]))


@pytest.mark.slow
def test_every_mass_move_goes_in_steps(project, wq, server):
    counts = []
    watcher = threading.Thread(target=count_tasks_per_script, args=(server, counts), daemon=True)
    watcher.start()
    eventually(lambda: counts)

    def all_reach(state, count=COUNT):
        eventually(lambda: project.count(state) == count, 120)

    gate = wq.enqueue("nothing", delay=DAY)
    wq.enqueue_many([{"type": "nothing", "depends_on": [gate], "delay": 2 * DAY}] * COUNT)
    project.worker(TARGET)
    wq.admin.retry(gate.id)
    all_reach("scheduled")
    assert wq.admin.apply_to_matching("cancel", state="scheduled") == COUNT
    wq.admin.pause("default")
    assert wq.admin.apply_to_matching("retry", state="canceled") == COUNT
    wq.admin.resume("default")
    all_reach("completed", COUNT + 1)
    move_clock(server, 2 * DAY)
    all_reach("completed", 0)
    server.client.echo("done")
    watcher.join(120)

    assert sum(counts) >= 7 * COUNT
    assert max(counts) <= MAX_PER_SCRIPT
