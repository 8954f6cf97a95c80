"""Handlers in child processes. Each child has a thread here that feeds it and waits for it."""

import logging
import multiprocessing
import os
import selectors
import signal
import socket
import threading
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from time import monotonic
from typing import Any

from workqueue.client.context import Attempt, Failure
from workqueue.model.health import STALL_SECONDS, Stall
from workqueue.settings import Settings
from workqueue.worker.failures import log_failure
from workqueue.worker.observers import Observers
from workqueue.worker.pools.base import Post
from workqueue.worker.pools.child import AppLoader, serve_parent
from workqueue.worker.pools.child_calls import ChildCalls, Ending
from workqueue.worker.pools.threads import ThreadPool
from workqueue.worker.runtime import Runtime
from workqueue.worker.wear import find_wear

logger = logging.getLogger("workqueue")

_RESTART_PAUSE = 1.0
_STOP_HOOK_SECONDS = 5.0
_LOOK_SECONDS = 1.0
_SIGNAL_NAMES = {each.value: each.name for each in signal.Signals}
# A fork would copy the locks that other threads hold.
_spawn = multiprocessing.get_context("spawn")


def _leave_deleted_folder() -> None:
    """A handler may have left the worker in one, where multiprocessing cannot start a child."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(os.sep)


class _Child:
    def __init__(self, load_app: AppLoader, stopping: Any) -> None:
        # Sockets, so that one selector serves. The pipe's own poll() makes a new one each time.
        self.pipe, far_end = (Connection(end.detach()) for end in socket.socketpair())
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.pipe, selectors.EVENT_READ)
        self.process = _spawn.Process(target=serve_parent, args=(load_app, far_end, stopping))
        self.attempts = 0
        self._is_busy = False
        _leave_deleted_folder()
        with far_end:
            self.process.start()

    def receive(self) -> Any:
        # What a dead child has forked may keep the pipe open.
        while not self._selector.select(_LOOK_SECONDS):
            if not self.process.is_alive():
                raise EOFError
        return self.pipe.recv()

    def run(self, attempt: Attempt) -> None:
        self._is_busy = True
        self.attempts += 1
        with closing(ChildCalls(attempt, self.pipe)) as calls:
            while not isinstance(message := self.receive(), Ending):
                calls.serve(message)
        self._is_busy = False
        attempt.result, attempt.awaits = message.result, message.awaits
        attempt.failure = attempt.failure or message.failure
        attempt.has_raised = message.failure is not None

    def kill(self) -> None:
        """In mid-task, the programs that it has started go too."""
        if self._is_busy and self.process.pid and hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def end(self, timeout: float = 0) -> str:
        """Returns how it ended."""
        self._selector.close()
        self.pipe.close()
        self.process.join(timeout)
        self.kill()
        self.process.join()
        code = self.process.exitcode or 0
        return f"exit code {code}" if code >= 0 else f"signal {_SIGNAL_NAMES.get(-code, -code)}"


class _ChildSupervisor:
    """Keeps one child alive for one thread."""

    def __init__(self, load_app: AppLoader, stopping: Any, observers: Observers) -> None:
        self._observers = observers
        self._start = partial(_Child, load_app, stopping)
        self.child: _Child | None = None
        self.is_dismissed = self.is_retiring = False

    def has_live_child(self) -> bool:
        if self.child and not self.child.process.is_alive():
            self.child.end()
            self.child = None
        return self.child is not None

    def wait_for_child(self) -> bool:
        """False if a new child died in its start hooks."""
        if self.child is None:
            try:
                self.child = child = self._start()
            except OSError as error:
                logger.error("A child process failed to start: %s", error)
                return False
            try:
                if not child.pipe.poll(STALL_SECONDS) and child.process.is_alive():
                    logger.warning("A child process is still starting after %d s", STALL_SECONDS)
                child.receive()
            except EOFError, OSError:
                self.child, ending = None, child.end(_RESTART_PAUSE)
                if not self.is_dismissed:
                    logger.error("A child process failed to start, with %s", ending)
        return self.child is not None

    def run(self, attempt: Attempt) -> None:
        assert self.child is not None
        try:
            self.child.run(attempt)
        except EOFError, OSError:
            ending, self.child, attempt.has_raised = self.child.end(_RESTART_PAUSE), None, True
            if not self.is_dismissed:
                attempt.failure = Failure(f"its child process died, with {ending}", "ChildDied")
                log_failure(attempt, attempt.failure)
            self._observers.add_lost(attempt)

    def find_wear(self, settings: Settings) -> str | None:
        if not (self.child and self.child.attempts):
            return None
        return find_wear(settings, self.child.attempts, self.child.process.pid)

    def retire(self, wear: str) -> None:
        if child := self.child:
            logger.info("Child process %s %s; starting another", child.process.pid, wear)
            self.is_retiring = True
            child.end(_STOP_HOOK_SECONDS)
            self.child, self.is_retiring = None, False

    def dismiss(self) -> None:
        self.is_dismissed = True
        if child := self.child:
            child.kill()


class ProcessPool(ThreadPool):
    LENDING_PAUSE = 0.5

    def __init__(self, size: int, runtime: Runtime, post: Post, load_app: AppLoader) -> None:
        super().__init__(size, runtime, post)
        self._load_app = load_app
        self._stopping_flag = _spawn.RawValue("b", False)
        self._live: set[_ChildSupervisor] = set()
        self._threads: dict[_ChildSupervisor, threading.Thread] = {}
        self._closed = threading.Event()
        self._had_child_at = monotonic()

    @property
    def needs_event_loop(self) -> bool:
        return False

    @property
    def slots(self) -> int:
        return min(len(self._live), self.size)

    def find_stall(self) -> Stall | None:
        if self._live or (seconds := monotonic() - self._had_child_at) < STALL_SECONDS:
            return None
        return Stall(f"no child process has been ready for {seconds:.0f} s", is_starting=True)

    def begin_stopping(self) -> None:
        super().begin_stopping()
        self._stopping_flag.value = True

    def close(self) -> None:
        self._closed.set()
        super().close()
        for supervisor, thread in self._threads.items():
            runs_stop_hooks = supervisor in self._live or supervisor.is_retiring
            thread.join(_STOP_HOOK_SECONDS + 1 if runs_stop_hooks else 0)
            supervisor.dismiss()

    def _interrupt(self, runner: Any) -> None:
        self._note_gone(runner)
        runner.dismiss()
        super()._interrupt(runner)

    def _note_gone(self, supervisor: _ChildSupervisor) -> None:
        if supervisor in self._live:
            self._live.remove(supervisor)
            self._had_child_at = monotonic()

    def _add_thread(self) -> None:
        supervisor = _ChildSupervisor(self._load_app, self._stopping_flag, self._runtime.observers)
        thread = threading.Thread(target=self._serve, args=[supervisor], name="runner", daemon=True)
        self._threads = {each: old for each, old in self._threads.items() if old.is_alive()}
        self._threads[supervisor] = thread
        thread.start()

    def _serve(self, supervisor: _ChildSupervisor) -> None:
        try:
            self._run_attempts(partial(self._take, supervisor), supervisor.run, runner=supervisor)
        finally:
            if not self.is_stopping:
                self._post(partial(self._note_gone, supervisor))
            if supervisor.child:
                supervisor.child.end(0 if supervisor.is_dismissed else _STOP_HOOK_SECONDS)

    def _take(self, supervisor: _ChildSupervisor) -> Attempt | None:
        """Only once the child is up, so that its start-up is charged to no task's time-out."""
        if not self.is_stopping and (wear := supervisor.find_wear(self._runtime.settings)):
            self._post(partial(self._note_gone, supervisor))
            supervisor.retire(wear)
        while True:
            attempt = self.ready.get() if supervisor.child else None
            if supervisor.child and (not attempt or supervisor.has_live_child()):
                return attempt
            self._post(partial(self._note_gone, supervisor))
            if attempt:  # The child died while idle. Not having started, the task is given back.
                self._post(attempt)
            if self.is_stopping:
                return None
            if supervisor.wait_for_child():
                self._post(partial(self._live.add, supervisor))
            else:
                self._closed.wait(_RESTART_PAUSE)
