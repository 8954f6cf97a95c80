"""The fleet on trial, and the faults that it is dealt."""

import os
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chaos.handlers import CODE_VARIABLE
from chaos.rig import Rig
from chaos.workload import Order
from tests.support.project import Program, is_gone
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

WORKERS = 3
# Short, so that a freeze can outlast the lease and a slow task the grace period.
LEASE = 4
GRACE = 0.5
_FREEZE_SECONDS = (0.3, 1.5, LEASE + 2.5, LEASE + 2.5)
_PAST_THE_LEASE = LEASE + 2
_PATIENCE = 60
# Only one worker has the type `video`, and another has a fallback that would fail it. Each
# changes between the old and the new version of the code whenever it is started again.
_TYPES = ("video", "fallback", "")
# A lost reply to each of: a report of success, a report of failure, a claim, a heartbeat.
_WORKER_REQUESTS = (b'"completions"', b'"reports"', b'"fetch"', b'"connected_for"')

KILL_WORKER = "kill -9 of a worker"
FREEZE_WORKER = "SIGSTOP of a worker"
STOP_WORKER = "SIGTERM of a worker"
KEEP_GIL = "a handler that keeps the GIL past the lease"
BLOCK_LOOP = "a handler that blocks the event loop"


@dataclass
class Fault:
    """`worker` is the pid of the worker that it was aimed at, if any."""

    kind: str
    began: float
    ended: float = float("inf")
    worker: int | None = None


class Fleet:
    """The producer and the workers, each of which reaches Redis through a proxy of its own.

    Some faults are tasks, or make some. `orders` has those.
    """

    def __init__(self, rig: Rig, seed: int, application: str) -> None:
        self.faults: list[Fault] = []
        self.unplanned_exits: list[str] = []
        self.orders: list[Order] = []
        self._rig = rig
        self._is_new = [slot > 0 for slot in range(WORKERS)]
        self._dice = random.Random(seed)
        self._application = application
        self._proxies = [Proxy(rig.redis.port) for _ in range(WORKERS + 1)]
        self._thaws: dict[int, threading.Timer] = {}
        self._workers = [self._start_worker(slot) for slot in range(WORKERS)]
        self._producer = self._start_producer()
        self._dealers: dict[str, Callable[[Fault], None]] = {
            KILL_WORKER: self._kill_worker,
            FREEZE_WORKER: self._freeze_worker,
            STOP_WORKER: self._stop_worker,
            "kill -9 of the producer": self._kill_producer,
            "kill -9 of Redis": self._kill_redis,
            "cut connections": self._cut_connections,
            "lost replies": self._lose_replies,
            "SCRIPT FLUSH and FUNCTION FLUSH": self._flush_scripts,
            "SIGSTOP of Redis, past the lease": self._freeze_redis,
            KEEP_GIL: lambda _: self._enqueue("keep_gil", seconds=_PAST_THE_LEASE),
            BLOCK_LOOP: lambda _: self._enqueue("block_loop"),
            "enqueuers forked without hooks": self._fork_enqueuers,
        }

    def wait_until_up(self) -> None:
        eventually(lambda: len(self._able_slots()) == WORKERS, _PATIENCE)
        self._producer.answers()

    def kinds(self) -> Iterator[str]:
        """Round after round of every kind, each in a new order."""
        while True:
            yield from self._dice.sample(list(self._dealers), len(self._dealers))

    def deal(self, kind: str) -> None:
        self._replace_the_dead()
        eventually(self._able_slots, _PATIENCE, explain=self._rig.project.outputs)
        fault = Fault(kind, time.monotonic())
        self.faults.append(fault)
        self._dealers[kind](fault)
        if kind != FREEZE_WORKER:
            fault.ended = time.monotonic()

    def finish_rollout(self) -> None:
        """Every worker gets the new code, and tasks that it fits wait out no more backoff."""
        for thaw in self._thaws.values():
            thaw.join()
        self._replace_the_dead()
        for slot in range(WORKERS):
            if not self._is_new[slot]:
                self.wait_until_up()
                self.faults.append(fault := Fault(STOP_WORKER, time.monotonic()))
                self._restart(slot, fault)
                fault.ended = time.monotonic()
        self.wait_until_up()
        self._rig.project.wq.admin.apply_to_matching("retry", state="retry", type="priced")

    def stop(self) -> None:
        self._replace_the_dead()
        self.wait_until_up()
        for program in (self._producer, *self._workers):
            self._stop(program)

    def close(self) -> None:
        for thaw in self._thaws.values():
            thaw.cancel()
        for proxy in self._proxies:
            proxy.close()

    def _start_worker(self, slot: int) -> Program:
        self._is_new[slot] = not self._is_new[slot]
        return self._rig.start_worker(
            self._application,
            **{CODE_VARIABLE: f"{_TYPES[slot]} {'new' if self._is_new[slot] else 'old'}"},
            REDIS_URL=self._proxies[slot].url,
            PORT_WORKER="off",
            WORKQUEUE_LEASE=LEASE,
            WORKQUEUE_GRACE=GRACE,
            WORKQUEUE_CONCURRENCY=4,
            WORKQUEUE_CHILD_PROCESSES=1,
        )

    def _start_producer(self) -> Program:
        return self._rig.start_producer(REDIS_URL=self._proxies[-1].url, WORKQUEUE_HTTP_PROCESSES=1)

    def _note_exit(self, program: Program) -> None:
        code = program.process.returncode
        self.unplanned_exits.append(f"{program.pid} with {code}: {program.output[-1000:]}")

    def _stop(self, program: Program) -> None:
        code = program.stop()
        # One that is restarting by itself may not have its signal handlers back yet.
        is_restarting = "is restarting" in program.output and not _has_started(program)
        if code != 0 and not (code == -signal.SIGTERM and is_restarting):
            self._note_exit(program)

    def _replace_the_dead(self) -> None:
        for slot, worker in enumerate(self._workers):
            if not worker.is_running:
                self._note_exit(worker)
                self._workers[slot] = self._start_worker(slot)
        if not self._producer.is_running:
            self._note_exit(self._producer)
            self._producer = self._start_producer()

    def _able_slots(self) -> list[int]:
        """A fault would be wasted on a worker that is frozen or still starting."""
        frozen = {slot for slot, thaw in self._thaws.items() if thaw.is_alive()}
        return [
            slot
            for slot, worker in enumerate(self._workers)
            if slot not in frozen and _has_started(worker)
        ]

    def _pick_victim(self, fault: Fault) -> int:
        slots = eventually(self._able_slots, _PATIENCE)
        # choice() would draw a varying amount, and so let timing change the later faults.
        slot = slots[int(self._dice.random() * len(slots))]
        fault.worker = self._workers[slot].pid
        return slot

    def _kill_worker(self, fault: Fault) -> None:
        slot = self._pick_victim(fault)
        _kill(self._workers[slot])
        self._workers[slot] = self._start_worker(slot)

    def _stop_worker(self, fault: Fault) -> None:
        self._restart(self._pick_victim(fault), fault)

    def _restart(self, slot: int, fault: Fault) -> None:
        fault.worker = self._workers[slot].pid
        self._stop(self._workers[slot])
        self._workers[slot] = self._start_worker(slot)

    def _freeze_worker(self, fault: Fault) -> None:
        slot = self._pick_victim(fault)
        group = self._workers[slot].pid

        def thaw() -> None:
            os.killpg(group, signal.SIGCONT)
            fault.ended = time.monotonic()

        os.killpg(group, signal.SIGSTOP)
        self._thaws[slot] = threading.Timer(self._dice.choice(_FREEZE_SECONDS), thaw)
        self._thaws[slot].start()

    def _kill_producer(self, _: Fault) -> None:
        _kill(self._producer)
        self._producer = self._start_producer()

    def _kill_redis(self, _: Fault) -> None:
        self._rig.redis.kill()
        time.sleep(self._dice.uniform(0, 0.5))
        self._rig.redis.start()

    def _freeze_redis(self, _: Fault) -> None:
        self._rig.redis.process.send_signal(signal.SIGSTOP)
        time.sleep(_PAST_THE_LEASE)
        self._rig.redis.process.send_signal(signal.SIGCONT)

    def _enqueue(self, task_type: str, **payload: int) -> None:
        handle = self._rig.project.wq.enqueue(task_type, payload, queue="critical")
        self.orders.append(Order(handle.id, task_type, {"type": task_type}))

    def _fork_enqueuers(self, _: Fault) -> None:
        program = self._rig.project.start("-m", "chaos.forks")
        if program.exit_code() != 0 or "Traceback" in program.output:
            self._note_exit(program)
        else:
            self.orders += (Order(id, "forked", {"type": "sync"}) for id in program.output.split())

    def _cut_connections(self, _: Fault) -> None:
        for proxy in self._dice.sample(self._proxies, self._dice.randint(1, len(self._proxies))):
            proxy.cut()

    def _lose_replies(self, _: Fault) -> None:
        self._dice.choice(self._proxies[:WORKERS]).lose_reply(
            to=self._dice.choice(_WORKER_REQUESTS)
        )
        self._proxies[-1].lose_reply(to=b'"new_tasks"')

    def _flush_scripts(self, _: Fault) -> None:
        self._rig.redis.client.script_flush()
        self._rig.redis.client.function_flush()


def _has_started(worker: Program) -> bool:
    output = worker.output
    return output.count(" started (") > output.count("is restarting")


def _kill(program: Program) -> None:
    """Only the parent is killed; its children must follow by themselves."""
    children = program.descendants()
    program.kill()
    eventually(lambda: all(map(is_gone, children)), explain=lambda: f"left behind: {children}")
