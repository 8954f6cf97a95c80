"""Tasks that wait: for a limit, for other tasks, or for their time."""

import random
import statistics
import time
from datetime import UTC, datetime
from functools import partial

from bench.processes import wait_until
from bench.scale.rig import Figures, Rig, seconds_for

_HELD_BACK = 100_000
_IDLE_SECONDS = 5


def _spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds) * 1000:.1f} ms, worst {max(seconds) * 1000:.1f} ms"


def held_back(rig: Rig) -> Figures:
    rig.wq.admin.limits.put("limited", {"rate_limit": "1/s"})
    rig.fill(_HELD_BACK, "limited")
    with rig.worker():
        wait_until(lambda: not rig.redis.llen("task_queue"), "the tasks to be set aside")
        before = rig.redis_cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        share = (rig.redis_cpu_seconds() - before) / _IDLE_SECONDS
        waits = []
        for _ in range(100):
            time.sleep(0.02)
            sent = time.time()
            waits.append(rig.wq.enqueue("clock").result(10) - sent)
    yield (
        "100,000 tasks held back by a rate limit",
        f"Redis uses {share:.1%} of a core; an unrelated task starts in {_spread(waits)}; "
        f"{rig.longest_command()}",
    )


def _fan_in(rig: Rig, size: int) -> None:
    rig.wq.admin.pause("default")
    parents = rig.wq.enqueue_many([{"type": "clock"}] * size)
    child = rig.wq.enqueue("gather", depends_on=parents)
    child.get()
    rig.wq.admin.resume("default")
    if child.result(120) != size:
        raise RuntimeError("the fan-in did not get every result")


def _chain(rig: Rig, size: int) -> None:
    names = [f"chain-{size}-{number}" for number in range(size)]
    links = rig.wq.enqueue_many(
        {"type": "clock", "id": name, "depends_on": names[max(number - 1, 0) : number]}
        for number, name in enumerate(names)
    )
    links[-1].result(120)


def graphs(rig: Rig) -> Figures:
    with rig.worker():
        for name, run, sizes in (
            ("fan-in", _fan_in, (1000, 10_000)),
            ("chain", _chain, (100, 1000)),
        ):
            times = [seconds_for(lambda run=run, size=size: run(rig, size)) for size in sizes]
            yield (
                f"A {name} of {sizes[0]:,}, then of {sizes[1]:,}",
                f"{times[0]:.2f} s, {times[1]:.2f} s; {rig.longest_command()}",
            )


def sleepers(rig: Rig) -> Figures:
    with rig.worker() as worker:

        def usage(count: int) -> str:
            rig.fill(count - rig.count("scheduled"), "hibernate")
            rig.wait_for("scheduled", count)
            return f"{worker.num_threads()} threads and {worker.memory_info().rss / 2**20:.0f} MiB"

        few, many = usage(1000), usage(100_000)
        stored = rig.redis.info("memory")["used_memory"] / 100_000
    yield (
        "A worker with 1,000 sleeping workflows, then 100,000",
        f"{few}, {many}; Redis holds {stored:,.0f} bytes for each",
    )


def maps(rig: Rig) -> Figures:
    def run(size: int) -> None:
        if rig.wq.enqueue("map", {"n": size}).result(300) != size:
            raise RuntimeError("the map did not get every result")

    with rig.worker():
        few, many = (seconds_for(partial(run, size)) for size in (1000, 100_000))
    yield "A map of 1,000, then of 100,000", f"{few:.2f} s, {many:.1f} s; {rig.longest_command()}"


def lateness(rig: Rig) -> Figures:
    chance = random.Random(0)
    with rig.worker():
        late = []
        for _ in range(40):
            due = time.time() + chance.choice((0.01, 0.1, 0.1, 1.8)) * chance.uniform(0.5, 1)
            handle = rig.wq.enqueue("clock", run_at=datetime.fromtimestamp(due, UTC))
            late.append(handle.result(10) - due)
    yield "How late a delayed task starts on an idle worker", _spread(late)


def bare_pick_up(rig: Rig) -> Figures:
    chance, waits = random.Random(0), []
    with rig.worker():
        for number in range(200):
            time.sleep(chance.uniform(0.015, 0.035) if number else 1)
            sent = time.time()
            rig.redis.rpush("task_queue", f'{{"type": "clock", "id": "bare-{number}"}}')
            time.sleep(0.02)  # asking at once would compete with the worker
            rig.wait_for("total_done", number + 1)
            waits.append(rig.wq.handle(f"bare-{number}").result(10) - sent)
    yield "From a bare RPUSH to its start on an idle worker", _spread(waits)
