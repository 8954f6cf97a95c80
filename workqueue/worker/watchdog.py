"""A small process that speaks for a worker whose loop cannot run, as when a handler keeps the GIL.

No thread could do that. While the loop is silent and the process is not suspended, the watchdog
keeps a subscription open, and other workers then wait longer before they take the worker's tasks.
Until then it has no connection, and has imported next to nothing. A worker that stays silent is
killed in the end, so that whatever started it can start another.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import strftime
lazy import subprocess

from workqueue.worker.worker_signals import ignore_signals
lazy from workqueue.settings import Settings
lazy from workqueue.store import Store

_LOG_AFTER = 15
_KILL_AFTER_LEASES = 10
_LEAST_BEFORE_KILL = 600


class Watchdog:
    """The worker's end. Its loop tries a heartbeat at each `interval`, and then calls pulse()."""

    def __init__(self, settings: Settings, worker: str, interval: float) -> None:
        package_home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([package_home, *map(str, sys.path)])},
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        self._pause, self._due = interval / 4, 0.0
        max_silence = max(settings.lease / 4, 1.5 * interval)
        kill_after = max(settings.lease * _KILL_AFTER_LEASES, _LEAST_BEFORE_KILL)
        orders = (os.getpid(), worker, max_silence, kill_after, pickle.dumps(settings))
        with suppress(OSError):
            pickle.dump(orders, self._pipe)
            os.set_blocking(self._pipe.fileno(), False)

    def pulse(self, now: float) -> None:
        if now >= self._due:
            self._due = now + self._pause
            with suppress(OSError):
                self._pipe.write(b".")

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _is_suspended(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[0] in b"Tt"
    return False


def _pass_on_pulses(pulses: SimpleQueue[None]) -> None:
    while sys.stdin.buffer.read(1):
        pulses.put(None)
    os._exit(0)


def _say(text: str) -> None:
    # On a thread, since a log that nobody reads may be what has stopped the worker.
    line = f"{strftime('%F %T')} WARNING {text}\n".encode()
    writer = threading.Thread(target=os.write, args=(2, line), daemon=True)
    writer.start()
    writer.join(1)


def _watch(pid: int, worker: str, max_silence: float, kill_after: float, settings: bytes) -> None:
    pulses: SimpleQueue[None] = SimpleQueue()
    threading.Thread(target=_pass_on_pulses, args=(pulses,), daemon=True).start()
    # Silence is counted in ticks, so that none builds up while this process is suspended too.
    tick, silence, subscription, has_started = max_silence / 4, 0.0, None, False
    parent = os.getppid()
    while os.getppid() == parent:  # what the worker has forked may keep the pipe open
        try:
            pulses.get(timeout=tick)
        except Empty:
            is_suspended = _is_suspended(pid)
            silence = 0 if is_suspended else silence + tick
            is_busy = not is_suspended and (bool(subscription) or silence >= max_silence)
        else:
            # One pulse between two long calls does not show that the next will come in time.
            is_busy = bool(subscription) and silence >= max_silence
            silence, has_started = 0, True
        if is_busy and not subscription:
            subscription = Store(pickle.loads(settings)).inbox(f"{worker}:busy", lambda: None)
        elif subscription and not is_busy:
            subscription.close()
            subscription = None
        if silence - tick < _LOG_AFTER <= silence:
            _say(
                f"Worker {worker} has made no progress for {silence:.0f} s: a handler may be "
                "keeping the GIL, or a hook or a log may hang"
            )
        if has_started and silence >= kill_after:
            _say(f"Worker {worker} has made no progress for {silence:.0f} s; killing it")
            os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            return


if __name__ == "__main__":
    ignore_signals()
    with suppress(EOFError):
        _watch(*pickle.load(sys.stdin.buffer))
    os._exit(0)
