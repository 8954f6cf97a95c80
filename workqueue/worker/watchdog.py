"""A small process that speaks for a worker whose loop cannot run, as when a handler keeps the GIL.

No thread could do that. While the loop is silent and the process is not suspended, the watchdog
keeps a subscription open, and other workers then wait longer before they take the worker's tasks.
Until then it has no connection, and has imported next to nothing.
"""

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic, strftime
lazy import subprocess

lazy from workqueue.settings import Settings
lazy from workqueue.store import Store

_LOG_AFTER = 15


class Watchdog:
    """The worker's end. Its loop calls pulse() at each turn, and turns at each `interval`."""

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
        with suppress(OSError):
            pickle.dump((os.getpid(), worker, max_silence, pickle.dumps(settings)), self._pipe)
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


def _watch(pid: int, worker: str, max_silence: float, pickled_settings: bytes) -> None:
    pulses: SimpleQueue[None] = SimpleQueue()
    threading.Thread(target=_pass_on_pulses, args=(pulses,), daemon=True).start()
    parent, heard_at, subscription, has_logged = os.getppid(), monotonic(), None, False
    while os.getppid() == parent:  # what the worker has forked may keep the pipe open
        try:
            pulses.get(timeout=max_silence / 4)
        except Empty:
            silence = monotonic() - heard_at
            is_busy = (bool(subscription) or silence > max_silence) and not _is_suspended(pid)
        else:
            # One pulse between two long calls does not show that a heartbeat got through.
            is_busy = bool(subscription) and monotonic() - heard_at > max_silence
            heard_at, silence, has_logged = monotonic(), 0, False
        if is_busy and not subscription:
            store = Store(pickle.loads(pickled_settings))
            subscription = store.inbox(f"{worker}:busy", lambda: None)
        elif subscription and not is_busy:
            subscription.close()
            subscription = None
        if is_busy and silence >= _LOG_AFTER and not has_logged:
            has_logged = True
            print(
                f"{strftime('%F %T')} WARNING Worker {worker} has made no progress for "
                f"{silence:.0f} s: a handler may be keeping the GIL, or a hook or a log may hang",
                file=sys.stderr,
            )


if __name__ == "__main__":
    # It is the worker that decides when to stop.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    with suppress(EOFError):
        _watch(*pickle.load(sys.stdin.buffer))
    os._exit(0)
