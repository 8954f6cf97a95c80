"""The same application on an engine that is broken on purpose, to show that the ledger notices."""

import hashlib
import os
from functools import cache
from unittest.mock import patch

from chaos.handlers import wq
from workqueue.store.redis.scripts import Bundle, load_script, read_lua

__all__ = ["BREAKAGES", "BREAKAGE_VARIABLE", "wq"]

BREAKAGE_VARIABLE = "CHAOS_BREAKAGE"
# What recovery does with a dead worker's task, instead of queueing it again.
_RECOVERIES = {
    "strand": "states.leave(ctx, task) task.state = 'pending'",
    "lose": "endings.finish(ctx, {ids = {task.id}, queue = task.queue, mark = '+'}, "
    "'completed', {})",
}
BREAKAGES = [*_RECOVERIES, "blame"]
_REQUEUE = "then states.push_front(ctx, task) end"


@cache
def _load_broken(name: str) -> Bundle:
    script = load_script(name)
    if name != "heartbeat":
        return script
    if _REQUEUE not in script.source:
        raise LookupError(f"the heartbeat script no longer says {_REQUEUE!r}")
    source = script.source.replace(
        _REQUEUE, f"then {_RECOVERIES[os.environ[BREAKAGE_VARIABLE]]} end"
    )
    sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
    return script._replace(source=source, sha=sha)


if os.environ.get(BREAKAGE_VARIABLE) == "blame":
    # A type whose worker is restarting goes to the fallback, and stalls count towards time-outs.
    patch(
        "workqueue.store.redis.scripts.read_lua",
        lambda name: read_lua(name).replace("and not reserved_until(ctx, task_type)", ""),
    ).start()
    patch("workqueue.worker.dispatcher._MAX_EXCUSED", 0).start()
elif BREAKAGE_VARIABLE in os.environ:
    patch("workqueue.store.redis.server.load_script", _load_broken).start()
