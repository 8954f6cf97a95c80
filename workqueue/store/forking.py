"""What the store must not share with a forked child."""

import os
from collections.abc import Callable


def after_fork(reset: Callable[[], None]) -> None:
    """Call `reset` in each forked child. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
