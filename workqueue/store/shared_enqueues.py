"""Enqueues from coroutines. Those that are made at the same time share one call to Redis."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from weakref import WeakValueDictionary

from workqueue.store.enqueuing import Enqueuing, in_steps, outage_for, stops_every_enqueue
from workqueue.store.new_tasks import NewTask

# The thread holds up the program's exit, so that it can finish what it was given.
_IDLE_SECONDS = 0.05

# A task's id, or why it was not stored.
type Outcome = str | Exception


class SharedEnqueues:
    """One thread sends whatever has gathered during its last call, in order."""

    def __init__(self, enqueuing: Enqueuing) -> None:
        self._enqueuing = enqueuing
        self._waiting = SimpleQueue[tuple[NewTask, asyncio.Future[Outcome]]]()
        self._has_thread = threading.Lock()
        self._turns = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def enqueue(self, task: NewTask) -> str:
        return _id_in(await self._add(task))

    async def prepare_and_enqueue(self, prepare: Callable[[], NewTask]) -> str:
        """For a `prepare` that may block. Those run side by side, yet their tasks stay in order."""
        loop = asyncio.get_running_loop()
        preparing = loop.run_in_executor(None, copy_context().run, prepare)
        try:
            async with self._turns.setdefault(loop, asyncio.Lock()):
                stored = self._add(await preparing)
        finally:
            preparing.cancel()
        return _id_in(await stored)

    def _add(self, task: NewTask) -> asyncio.Future[Outcome]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.put((task, future))
        if self._has_thread.acquire(blocking=False):
            try:
                threading.Thread(target=self._serve, name="enqueue", daemon=False).start()
            except RuntimeError:
                self._has_thread.release()
                raise
        return future

    def _serve(self) -> None:
        while True:
            try:
                calls = [self._waiting.get(timeout=_IDLE_SECONDS)]
            except Empty:
                self._has_thread.release()
                if self._waiting.empty() or not self._has_thread.acquire(blocking=False):
                    return
                continue
            calls += [self._waiting.get() for _ in range(self._waiting.qsize())]
            tasks, futures = zip(*calls, strict=True)
            _hand_out(futures, self._store_all(tasks))

    def _store_all(self, tasks: Sequence[NewTask]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        steps = list(in_steps(tasks))[::-1]
        while steps:
            step = steps.pop()
            try:
                outcomes += self._enqueuing.store(step).ids
            except Exception as error:
                if stops_every_enqueue(error):
                    outcomes += (outage_for([task.id], error) for task in step)
                    # Or each further step would wait out a time-out of its own.
                    outcomes += (type(error)(str(error)) for _ in tasks[len(outcomes) :])
                    break
                if half := len(step) // 2:  # to find the caller that it is meant for
                    steps += (step[half:], step[:half])
                else:
                    outcomes.append(error)
        return outcomes


def _id_in(outcome: Outcome) -> str:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _hand_out(futures: Sequence[asyncio.Future[Outcome]], outcomes: list[Outcome]) -> None:
    by_loop = defaultdict(list)
    for future, outcome in zip(futures, outcomes, strict=True):
        by_loop[future.get_loop()].append((future, outcome))
    for loop, answers in by_loop.items():
        with suppress(RuntimeError):  # it has been closed
            loop.call_soon_threadsafe(_resolve, answers)


def _resolve(answers: list[tuple[asyncio.Future[Outcome], Outcome]]) -> None:
    for future, outcome in answers:
        if not future.cancelled():
            future.set_result(outcome)
