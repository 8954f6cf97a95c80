"""What a worker tells Redis that it serves, and has room for."""

import itertools
import os
import re
import secrets
import socket
import time
from functools import partial

from msgspec import Raw

from workqueue.client.app import WorkQueue
from workqueue.model.task import DEFAULT_QUEUE
from workqueue.settings import DEFAULT_WEIGHTS
from workqueue.store import encode_rule
from workqueue.store.protocol import (
    ANY_TYPE,
    Capacity,
    FetchRequest,
    Profile,
    QueueShare,
    encode_type,
)
from workqueue.worker.dispatcher import Dispatcher


def new_worker_id() -> str:
    host = re.sub(r"[^A-Za-z0-9.-]", "-", socket.gethostname())[-30:]
    return f"{host}-{os.getpid()}-{secrets.token_hex(3)}"


def queue_weights(app: WorkQueue) -> dict[str, int]:
    """Unless the settings name the queues, a worker also serves any that its code names."""
    registry = app.registry
    named = [*registry.queues, *(handler.options.queue for handler in registry.handlers.values())]
    usual = DEFAULT_WEIGHTS[DEFAULT_QUEUE]
    own = {queue: DEFAULT_WEIGHTS.get(queue, usual) for queue in named if queue}
    return app.settings.queues or DEFAULT_WEIGHTS | own


def _rules_of(app: WorkQueue) -> dict[str, str]:
    rules = {}
    for task_type, limits in app.registry.limits().items():
        handler = app.registry.handlers[task_type]
        if handler.arguments and (limits or handler.options.expires):
            rule = encode_rule(
                limits, handler.arguments.default_of, handler.options.expires, handler.pool
            )
            rules[encode_type(task_type)] = rule
    return rules


def profile_of(app: WorkQueue, dispatcher: Dispatcher) -> Profile:
    registry, weights = app.registry, queue_weights(app)
    return Profile(
        host=socket.gethostname(),
        pid=os.getpid(),
        started=round(time.time() * 1000),
        lease=round(app.settings.lease * 1000),
        queues=list(weights),
        weights=list(weights.values()),
        types=[*map(encode_type, registry.handlers), *([ANY_TYPE] if registry.fallback else [])],
        concurrency={name: pool.size for name, pool in dispatcher.pools.items()},
        rules=_rules_of(app),
        schedules=list(registry.schedules),
        signatures={
            encode_type(name): each.arguments.signature
            for name, each in registry.handlers.items()
            if each.arguments
        },
        retries={
            encode_type(name): each.options.retries or 0 for name, each in registry.handlers.items()
        },
    )


class FetchRequests:
    def __init__(self, app: WorkQueue, dispatcher: Dispatcher, profile: Profile) -> None:
        self._dispatcher = dispatcher
        self._tokens = itertools.count(1)
        self._fresh_shares = list(map(QueueShare, profile.queues, profile.weights, strict=False))
        self.shares: list[QueueShare] = []
        handlers = app.registry.handlers
        self._request = partial(
            FetchRequest,
            pools={
                encode_type(name): dispatcher.pool_name(each.pool)
                for name, each in handlers.items()
            },
            rules={task_type: Raw(rule) for task_type, rule in profile.rules.items()},
            fallback_pool=dispatcher.pool_name(dispatcher.fallback.pool),
            has_fallback=app.registry.fallback is not None,
            strict=app.settings.strict_queues,
        )

    def next(
        self, *, prefetch: bool, reads_ahead: bool, even_if_full: bool = False
    ) -> FetchRequest | None:
        """None if nothing should be claimed now."""
        pools = self._dispatcher.pools
        room = {name: pool.room if prefetch else pool.free_slots for name, pool in pools.items()}
        # A quick pool has room again within a moment, so its tasks are not worth getting past.
        will_have_room = prefetch and any(pools[n].is_quick and not room[n] for n in pools)
        if will_have_room or not any(room.values()) or not self._dispatcher.allowance:
            if not even_if_full:
                return None
            room = dict.fromkeys(room, 0)
        token = str(next(self._tokens))
        if prefetch and any(pool.claims_ahead for pool in pools.values()):
            # From this, lua/lib/prefetch.lua tells the tasks that run from those that wait.
            token += f"+{sum(p.slots if p.claims_ahead else p.load for p in pools.values())}"
        return self._request(
            token=token,
            room=room,
            reads_ahead=reads_ahead,
            max_tasks=min(sum(room.values()), self._dispatcher.allowance),
            queues=self.shares or self._fresh_shares,
            cohort=self._dispatcher.suspects.cohort,
            start_within=self._dispatcher.start_window.start_within,
        )

    def outgrows(self, earlier: Capacity) -> bool:
        """Whether the worker can now take a kind of task that it could not before."""
        if earlier.cohort and earlier.cohort != self._dispatcher.suspects.cohort:
            return True
        return any(
            pool.free_slots and not earlier.room[n] for n, pool in self._dispatcher.pools.items()
        )
