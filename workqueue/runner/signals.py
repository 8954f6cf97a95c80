"""The signals that stop or reload a process."""

import signal
from collections.abc import Callable

RELOAD: signal.Signals | None = getattr(signal, "SIGUSR1", None)


def handle_signals(stop: Callable[[bool], None], reload: Callable[[], None] | None = None) -> None:
    """`stop` is told whether this is a second signal."""
    received = 0

    def on_stop(*_: object) -> None:
        nonlocal received
        received += 1
        stop(received > 1)

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, on_stop)
    if RELOAD and reload:
        signal.signal(RELOAD, lambda *_: reload())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [RELOAD])


def restore_stop_signals() -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_DFL)


def hold_reloads() -> None:
    """Keep SIGUSR1 waiting, even across an exec, rather than let it kill a starting process."""
    if RELOAD:
        signal.pthread_sigmask(signal.SIG_BLOCK, [RELOAD])
