"""Seeded payloads of a given size, in varied shapes."""

import json
import random
from collections.abc import Callable
from typing import Any

Data = dict[str, Any]

_WORDS = (
    "invoice", "parcel", "shipped", "overdue", "thanks", "report", "account", "the", "for", "with",
    "Zürich", "façade", "mañana", "заказ", "東京", "配送", "🎉", '"quoted"', "line\nbreak",
)  # fmt: skip


def _text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, k=words))


def _order_line(rng: random.Random) -> Data:
    return {"sku": f"A-{rng.randrange(10**4)}", "price": rng.randrange(10**4) / 100}


def _contact(rng: random.Random) -> Data:
    return {"user": {"id": rng.randrange(10**9), "tags": rng.sample(_WORDS, rng.randrange(3))}}


def _event(rng: random.Random) -> Data:
    return {"ok": rng.random() < 0.9, "error": None, "at": [rng.randrange(4000) for _ in "xy"]}


def _readings(rng: random.Random) -> list[float]:
    return [round(rng.gauss(20, 5), 3) for _ in range(5)]


def _sentence(rng: random.Random) -> str:
    return _text(rng, rng.randrange(2, 6))


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def _payload(rng: random.Random, make_item: Callable[[random.Random], Any], size: int) -> Data:
    items: list[Any] = []
    payload: Data = {"account": rng.randrange(10**6), "items": items}
    room = size - _size(payload)
    while room > 15:  # About half an item, so that sizes centre on the one asked for.
        items.append(make_item(rng))
        room -= _size(items[-1]) + len(", ")
    if make_item is _sentence:
        return {"account": payload["account"], "body": ". ".join(items)}
    return payload


def sample(size: int) -> list[Data]:
    """Payloads of about `size` bytes as UTF-8 JSON: the same ones for every contender."""
    rng = random.Random(size)
    shapes = (_order_line, _sentence, _contact, _readings, _event)
    rounds = min(20, max(1, 100_000 // size))
    return [_payload(rng, shape, size) for shape in shapes * rounds]
