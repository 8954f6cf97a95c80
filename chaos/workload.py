"""An endless, seeded mix of every kind of task."""

import itertools
import random
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

# What each workflow has.
STEPS = ("first", "last")
CHILDREN = 3
VOTES = (1, 2)

_SHARES = {
    "sync": 24,
    "workflow": 2,
    "ordered": 4,
    "update": 3,
    "perishable": 1,
    "video": 4,
    "priced": 2,
    "async": 20,
    "slow": 3,
    "process": 6,
    "delayed": 8,
    "flaky": 3,
    "doomed": 1,
    "unique": 4,
    "dependent": 9,
    "rated": 3,
    "capped": 3,
}
# Limited tasks come in bursts, so that they press against their limits.
_BURSTS = {"rated": 60, "capped": 20, "ordered": 8, "perishable": 20}
_QUEUES = ("critical", "high", "default", "default", "default", "low")
_TENANTS = 3
_WITH_PRIORITY = ("flaky", "dependent", "delayed", "capped", "workflow")
_RECENT_PARENTS = 200
_NO_PARENTS = ("doomed", "update", "perishable", "workflow")


class Order(NamedTuple):
    """A task to send. `fields` is its JSON."""

    id: str
    kind: str
    fields: dict[str, Any]


def _fields(kind: str, number: int, dice: random.Random, parents: deque[str]) -> dict[str, Any]:
    match kind:
        case "sync" | "async" | "process" | "rated" | "video":
            return {"type": kind, "payload": {"seconds": dice.choice((0, 0, 0, 0.005))}}
        case "priced":
            return {"type": kind, "payload": {"amount": 1, "currency": "EUR"}}
        case "workflow":
            return {"type": dice.choice(("flow", "async_flow", "process_flow"))}
        case "slow":
            return {"type": "async", "payload": {"seconds": dice.uniform(0.2, 1.5)}}
        case "delayed":
            return {"type": "sync", "delay": round(dice.uniform(0.05, 3), 3)}
        case "flaky" | "doomed":
            return {"type": "failing", "payload": {"for_good": kind == "doomed"}}
        case "unique":
            return {"type": "sync", "unique": dice.randbytes(12).hex()}
        case "ordered":
            account = dice.randrange(len(_QUEUES))
            payload = {"account": account, "fails_once": dice.random() < 0.2}
            return {"type": "in_order", "queue": _QUEUES[account], "payload": payload}
        case "update":
            # Each document is edited for a while, so that there are many last updates to lose.
            update = {"document": number // 500 * 3 + dice.randrange(3), "version": number}
            debounce = {"id": None, "unique": update["document"], "debounce": 0.05}
            return {"type": "save", "payload": update, **debounce}
        case "perishable":
            return {"type": kind, "expires": 0.7}
        case "capped":
            return {"type": kind, "payload": {"tenant": dice.randrange(_TENANTS), "seconds": 0.03}}
        case _:
            count = min(dice.randint(1, 3), len(parents))
            return {"type": "sync", "depends_on": dice.sample(parents, count)}


def orders(seed: int) -> Iterator[Order]:
    dice, numbers = random.Random(seed), itertools.count()
    weights = [share / _BURSTS.get(kind, 1) for kind, share in _SHARES.items()]
    parents: deque[str] = deque(maxlen=_RECENT_PARENTS)
    while True:
        (kind,) = dice.choices(list(_SHARES), weights)
        for _ in range(_BURSTS.get(kind, 1)):
            task_id = f"{kind}-{(number := next(numbers))}"
            fields = {"id": task_id, "queue": dice.choice(_QUEUES)}
            if kind in _WITH_PRIORITY:
                fields["priority"] = number % 3 - 1
            fields |= _fields(kind, number, dice, parents)
            yield Order(task_id, kind, fields)
            if kind not in _NO_PARENTS:
                parents.append(task_id)
