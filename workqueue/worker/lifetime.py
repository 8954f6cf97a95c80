"""What surrounds a worker's loop: its start and stop hooks, and being seen to make progress."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from time import monotonic

from workqueue.model.health import STALL_SECONDS, Stall
from workqueue.settings import Settings
from workqueue.worker.runtime import Runtime
from workqueue.worker.watchdog import Watchdog

_LEAST_FOR_STOP_HOOK = 5.0
_LEAST_FOR_START_HOOK = 0.1


def _interrupt(*_: object) -> None:
    raise TimeoutError("the worker is stopping, and cannot wait any longer for this hook")


class Lifetime:
    """Only a worker that `owns_process` has a watchdog, and interrupts a hook that hangs."""

    def __init__(self, settings: Settings, runtime: Runtime, *, owns_process: bool) -> None:
        self._settings = settings
        self._runtime = runtime
        self._owns_process = owns_process
        self._watchdog: Watchdog | None = None
        self._is_starting = True
        self._has_alarm = False
        self._beat_at = monotonic()

    @contextmanager
    def lived(self, worker: str, heartbeat_interval: float) -> Iterator[None]:
        with ExitStack() as stack:
            if self._owns_process:
                self._watchdog = Watchdog(self._settings, worker, heartbeat_interval)
                stack.enter_context(closing(self._watchdog))
            self._runtime.start()
            self._is_starting = False
            self._set_alarm(0)
            stack.callback(self._run_stop_hooks)
            yield

    def note_beat(self, now: float) -> None:
        self._beat_at = now
        if self._watchdog:
            self._watchdog.pulse(now)

    def note_stop(self, grace: float) -> None:
        """The loop would hear of it only after the start hooks."""
        if self._is_starting:
            self._set_alarm(max(grace, _LEAST_FOR_START_HOOK))

    def find_stall(self) -> Stall | None:
        if (seconds := monotonic() - self._beat_at) < STALL_SECONDS:
            return None
        return Stall(f"the worker has made no progress for {seconds:.0f} s", self._is_starting)

    def _run_stop_hooks(self) -> None:
        self._runtime.stop(lambda: self._set_alarm(max(self._settings.grace, _LEAST_FOR_STOP_HOOK)))
        self._set_alarm(0)

    def _set_alarm(self, seconds: float) -> None:
        """The hooks run on the main thread, which a signal can interrupt. 0 calls it off."""
        is_main = threading.current_thread() is threading.main_thread()
        can_interrupt = self._owns_process and is_main and hasattr(signal, "setitimer")
        if can_interrupt and (seconds or self._has_alarm):
            self._has_alarm = seconds > 0
            signal.signal(signal.SIGALRM, _interrupt)
            signal.setitimer(signal.ITIMER_REAL, seconds)
