"""Making child processes end with their parent, even when it is killed."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

_PR_SET_PDEATHSIG = 1


def die_with_parent(*, gracefully: bool = False) -> None:
    """Call this first in a child that multiprocessing started."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return
    last_signal = signal.SIGTERM if gracefully else getattr(signal, "SIGKILL", signal.SIGTERM)
    if sys.platform == "linux":
        # The kernel's way works even while a handler holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, last_signal)
        if parent.is_alive():
            return

    def follow() -> None:
        parent.join()
        os.kill(os.getpid(), last_signal)

    threading.Thread(target=follow, name="parent-watch", daemon=True).start()


def start_program(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a program that Ctrl-C does not reach, and that (on Linux) is stopped if we die."""
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        options["preexec_fn"] = lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
