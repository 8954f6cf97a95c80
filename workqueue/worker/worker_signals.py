"""The signals that are meant for a worker, though a platform may send them to all its processes."""

import signal

STOP = (signal.SIGINT, signal.SIGTERM)
RELOAD: signal.Signals | None = getattr(signal, "SIGUSR1", None)
# A launcher such as `uv run` passes on a signal that the worker may have been sent as well.
ECHO_SECONDS = 0.1


def ignore_signals() -> None:
    """For its children. SIG_IGN would be passed on to the programs that they start."""
    for number in filter(None, (*STOP, RELOAD)):
        signal.signal(number, lambda *_: None)
