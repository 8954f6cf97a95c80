"""The same application on an engine whose recovery is broken, to show that the ledger notices."""

import hashlib
import os
from functools import cache
from unittest.mock import patch

from chaos.handlers import wq
from workqueue.store.redis.scripts import Script, load_script

__all__ = ["BREAKAGES", "BREAKAGE_VARIABLE", "wq"]

BREAKAGE_VARIABLE = "CHAOS_BREAKAGE"
# What recovery does with a dead worker's task, instead of queueing it again.
BREAKAGES = {"strand": b"become_pending(task)", "lose": b"end_task(task, 'completed')"}
_REQUEUE = b"then push_front(task) end"


@cache
def _load_broken(name: str) -> Script:
    script = load_script(name)
    if name != "heartbeat":
        return script
    if _REQUEUE not in script.source:
        raise LookupError(f"the heartbeat script no longer says {_REQUEUE.decode()!r}")
    instead = BREAKAGES[os.environ[BREAKAGE_VARIABLE]]
    source = script.source.replace(_REQUEUE, b"then %b end" % instead)
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest().encode())


if BREAKAGE_VARIABLE in os.environ:
    patch("workqueue.store.redis.pool.load_script", _load_broken).start()
