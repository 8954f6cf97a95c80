"""How many tasks run under each limit, how many it holds back, and for which values."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from workqueue.model.views import LimitInfo, ValueUsage
from workqueue.store.protocol import encode_type
from workqueue.store.redis.client import Client

_BUSIEST_SHOWN = 10


def add_usage(client: Client, limits: Sequence[LimitInfo]) -> None:
    types = [encode_type(each) for limit in limits for each in limit.types]
    reply = client.ask("limit_usage", types=types)
    rings = defaultdict[str, list[list[str]]](list)
    for name, *ring in reply.get("rings", ()):
        rings[name].append(ring)
    for limit in limits:
        name = encode_type(limit.name)
        limit.running = reply.get("running", {}).get(name, 0)
        limit.held = reply.get("held", {}).get(name, 0)
        limit.busiest = _busiest(client, rings[name]) if rings[name] else []


def _busiest(client: Client, rings: list[list[str]]) -> list[ValueUsage]:
    """A value has a wait set in each queue, and more if its types need different things."""
    sizes: dict[tuple[str, str], int] = {}
    for ring in rings:
        cursor = None
        while cursor != "0":
            reply = client.ask("limit_usage", ring=ring, cursor=cursor or "0")
            sizes |= {(ring[0], name): size for name, size in reply.get("sizes", {}).items()}
            cursor = reply["cursor"]
    waiting, a_set_of = Counter[str](), {}
    for (queue, name), size in sizes.items():
        bucket = name.partition("|")[0]
        waiting[bucket], a_set_of[bucket] = waiting[bucket] + size, (queue, name)
    largest = waiting.most_common(_BUSIEST_SHOWN)
    reply = client.ask("limit_usage", sets=[a_set_of[bucket] for bucket, _ in largest])
    found = zip(reply.get("values", ()), largest, strict=True)
    return [ValueUsage(**value, waiting=count) for value, (_, count) in found if value]
