import time


def eventually(probe, timeout=20, *, explain=None):
    """Returns probe()'s first true value. `explain()` adds to the message if there is none."""
    deadline = time.monotonic() + timeout
    while True:
        value = probe()
        if value:
            return value
        if time.monotonic() > deadline:
            detail = explain() if explain else ""
            raise AssertionError(f"still {value!r} after {timeout} s\n{detail}")
        time.sleep(0.01)
