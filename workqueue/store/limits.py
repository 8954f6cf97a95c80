"""Limits and types' rules, as the scripts take them."""

from collections.abc import Callable, Mapping
from enum import Enum
from uuid import UUID

import msgspec

from workqueue.model.limit import LimitSpec
from workqueue.model.options import wait_ms
from workqueue.store.protocol import Message, Pool, encode_type


class StoredLimit(Message):
    """`default` is the key's value in a payload that lacks it. With `value`, it is for that one."""

    name: str
    rate_limit: str | None = None
    starts: int | None = None
    window: int | None = None
    max_running: int | None = None
    key: str | None = None
    ordered: bool = False
    default: str | None = None
    value: str | None = None


class Rule(Message):
    """What a function's options ask of the scripts, whoever enqueues its tasks.

    `pool` is left out for threads.
    """

    limits: list[StoredLimit] = []
    expires: int | None = None
    pool: Pool | None = None


decode_rule = msgspec.json.Decoder(Rule).decode


def key_text(value: object) -> str | None:
    """A key's value as lua/lib/buckets.lua spells it, unless it is no single value."""
    if isinstance(value, Enum):
        return key_text(value.value)
    if isinstance(value, bool):
        return "true" if value else None
    if isinstance(value, float):
        return f"{value:.17g}"
    return str(value) if isinstance(value, str | int | UUID) else None


def stored_limit(name: str, spec: LimitSpec, value: str | None = None) -> StoredLimit:
    limit = StoredLimit(encode_type(name), **spec.model_dump(), value=value)
    if rate := spec.rate():
        limit.starts, limit.window = rate[0], rate[1] * 1000
    return limit


def encode_rule(
    limits: Mapping[str, LimitSpec],
    default_of: Callable[[str], object],
    expires: float | None,
    pool: Pool = "thread",
) -> str:
    rule = Rule([stored_limit(name, spec) for name, spec in limits.items()], wait_ms(expires or 0))
    rule.pool = None if pool == "thread" else pool
    for limit in rule.limits:
        limit.default = limit.key and key_text(default_of(limit.key))
    return msgspec.json.encode(rule).decode()
