"""Both ends of the pipe over which a handler in a child process reaches its worker."""

import itertools
import os
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

import msgspec

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, Claim, Deliver, Failure
from workqueue.store import News
from workqueue.store.protocol import Entry, StepAnswer, StepCall
from workqueue.worker.step_calls import LOST

_decode_order = msgspec.json.Decoder(tuple[Entry, str, str, str]).decode
_ASK_SECONDS = 1.0


class Ending(NamedTuple):
    result: str | None
    failure: Failure | None
    awaits: list[int] | None


class _Wait(NamedTuple):
    """The worker answers with the error that ends it, if it has one. With no id, it is over."""

    number: int
    task_id: str | None


class _LogLine(NamedTuple):
    text: str


class Parent:
    """The child's end: the worker, as its handlers see it."""

    def __init__(self, app: WorkQueue, pipe: Connection, stopping: Any) -> None:
        self.app = app
        self.worker_id = ""
        self.current: Attempt | None = None
        self._pid = os.getpid()
        self._pipe = pipe
        self._stopping = stopping
        self._talking = threading.Lock()
        self._numbers = itertools.count()

    @property
    def stopping(self) -> bool:
        return bool(self._stopping.value)

    def take_order(self) -> tuple[Entry, Claim]:
        entry, queue, token, self.worker_id = _decode_order(self._pipe.recv_bytes())
        return entry, Claim(self, token, queue=queue)

    def report_progress(self, attempt: Attempt, progress: str) -> None:
        self._tell(attempt, progress)

    def report_log(self, attempt: Attempt, line: str) -> None:
        self._tell(attempt, _LogLine(line))

    def send_step(self, attempt: Attempt, call: StepCall, deliver: Deliver) -> None:
        deliver(self._ask(attempt, call) or LOST)

    def note_wait(self, attempt: Attempt | None, task_id: str, future: Future[News]) -> None:
        attempt, wait = attempt or self.current, _Wait(next(self._numbers), task_id)

        def keep_asking() -> None:
            is_done = threading.Event()
            future.add_done_callback(lambda _: is_done.set())
            while not (error := self._ask(attempt, wait)) and not is_done.wait(_ASK_SECONDS):
                pass
            self._ask(attempt, wait._replace(task_id=None))
            with suppress(InvalidStateError):
                future.set_exception(error)

        threading.Thread(target=keep_asking, name="waiter", daemon=True).start()

    def report_end(self, attempt: Attempt) -> None:
        if attempt.failure:
            attempt.failure.exception = None
        with self._talking:
            self.current = None
            self._pipe.send(Ending(attempt.result, attempt.failure, attempt.awaits))

    def _tell(self, attempt: Attempt, message: object) -> None:
        if os.getpid() == self._pid:  # a handler's fork could write in the middle of a message
            with self._talking:
                if attempt is self.current:
                    self._pipe.send(message)

    def _ask(self, attempt: Attempt | None, message: object) -> Any:
        if os.getpid() != self._pid:  # a handler's fork would take answers meant for this process
            return None
        with self._talking:
            if attempt is None or attempt is not self.current:
                return None
            self._pipe.send(message)
            return self._pipe.recv()


class ChildCalls:
    """The worker's end, for one attempt. Making it hands the attempt over."""

    def __init__(self, attempt: Attempt, pipe: Connection) -> None:
        self._attempt = attempt
        self._host = attempt.claim.host
        self._pipe = pipe
        self._waits: dict[int, Future[News]] = {}
        order = attempt.entry, attempt.claim.queue, attempt.claim.token, self._host.worker_id
        pipe.send_bytes(msgspec.json.encode(order))

    def serve(self, message: str | _LogLine | StepCall | _Wait) -> None:
        if isinstance(message, str):
            self._host.report_progress(self._attempt, message)
        elif isinstance(message, _LogLine):
            self._host.report_log(self._attempt, message.text)
        elif isinstance(message, StepCall):
            answers = SimpleQueue[StepAnswer]()
            self._host.send_step(self._attempt, message, answers.put)
            self._pipe.send(answers.get())
        else:
            self._pipe.send(self._follow(message))

    def close(self) -> None:
        for future in self._waits.values():
            future.cancel()

    def _follow(self, wait: _Wait) -> BaseException | None:
        if wait.task_id is None:
            self._waits.pop(wait.number).cancel()
            return None
        if wait.number not in self._waits:
            self._waits[wait.number] = Future()
            self._host.note_wait(self._attempt, wait.task_id, self._waits[wait.number])
        future = self._waits[wait.number]
        return future.exception() if future.done() and not future.cancelled() else None
