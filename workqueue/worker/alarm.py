"""Interrupting a start or stop hook that does not return. Those run on the main thread."""

import signal


def _interrupt(*_: object) -> None:
    raise TimeoutError("the worker is stopping, and cannot wait any longer for this hook")


def set_alarm(seconds: float) -> None:
    """Raises TimeoutError in the main thread after that long. 0 calls it off."""
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, seconds)
