"""The operator's actions for limits."""

import re
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict

from workqueue.errors import Conflict, InvalidInput, NotFound
from workqueue.model.limit import LimitSpec
from workqueue.model.task import TaskSpec
from workqueue.model.views import LimitInfo, ValueLimit
from workqueue.store import Store, StoredLimit, decode_rule, key_text
from workqueue.store.protocol import decode_type

_MAX_VALUE_LENGTH = 1000

KeyValue = str | int


class _Known(NamedTuple):
    """`types` are those that live workers register, and None if there is no worker."""

    limits: dict[str, LimitInfo]
    ordered_in_code: set[str]
    types: set[str] | None


class Limits:
    """A limit goes by its own name, or by a type that has no other."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> list[LimitInfo]:
        limits = sorted(self._read().limits.values(), key=lambda limit: limit.name)
        self._store.add_usage(limits)
        return limits

    def get(self, name: str) -> LimitInfo:
        self._store.add_usage([limit := self.named(name)])
        return limit

    def named(self, name: str) -> LimitInfo:
        """Without its usage, which takes a look at every value that waits."""
        if limit := _find(self._read().limits, name):
            return limit
        raise NotFound(f"there is no limit on {name[:200]!r}")

    def changed(self, name: str, changes: dict[str, Any], *, value: str | None = None) -> LimitSpec:
        """The limit as it is, or that value's own figures, with these changes. None removes one."""
        limit = _find(self._read().limits, name)
        known = limit.figures_for(value) if limit and value is not None else limit
        fields = known.model_dump(include=set(LimitSpec.model_fields)) if known else {}
        return LimitSpec.parse(fields | changes)

    def put(
        self, name: str, spec: LimitSpec | dict[str, Any], *, value: KeyValue | None = None
    ) -> LimitInfo:
        """It overrides a limit in the code. With `value`, it does so for that value of its key."""
        TaskSpec.parse({"type": name})
        spec = LimitSpec.parse(spec)
        limits, ordered_in_code, types = self._read()
        known = _find(limits, name)
        if known is None and name not in (types or ()):
            _refuse_value_in_name(name, limits)
        if value is not None:
            _check_value_limit(name, known, spec, has_workers=types is not None)
        if known and known.ordered and (value is not None or known.name in ordered_in_code):
            _check_keeps_order(known, spec)
        self._change(known.name if known else name, spec, _as_text(value))
        return self.get(name)

    def delete(self, name: str, *, value: KeyValue | None = None) -> None:
        """A limit in the code, if there is one, holds again. A pause ends."""
        limit, text = self.named(name), _as_text(value)
        if text is not None and not limit.figures_for(text):
            raise NotFound(f"the limit {limit.name} has no figures for the value {text[:200]!r}")
        if text is None and limit.source == "code" and not limit.paused_until:
            raise Conflict(
                f"the limit {limit.name} is declared in a worker's code; remove it there"
            )
        self._change(limit.name, None, text)

    def _read(self) -> _Known:
        limits: dict[str, LimitInfo] = {}
        fleet = self._store.fleet()
        workers, ruled = fleet.info.workers, (*fleet.profiles, *fleet.last_profiles)
        for encoded in dict.fromkeys(each for profile in ruled for each in profile.rules):
            for profile in fleet.profiles_for(task_type := decode_type(encoded)):
                for declared in decode_rule(profile.rules.get(encoded, "{}")).limits:
                    info = _limit_info(declared, "code", [])
                    info = limits.setdefault(info.name, info)
                    info.types = sorted({*info.types, task_type})
        ordered = {name for name, limit in limits.items() if limit.ordered}
        overrides, pauses = self._store.rules.limits()
        for stored in sorted(overrides, key=lambda each: each.value or ""):
            _apply(limits, stored)
        for encoded, end in pauses.items():
            name = decode_type(encoded)
            info = limits.setdefault(name, LimitInfo(name=name, source="code", types=[name]))
            info.paused_until = datetime.fromtimestamp(end / 1000, UTC)
        types = {*worker.types for worker in workers}
        has_fallback = any(worker.fallback for worker in workers)
        for info in limits.values():
            is_registered = any(map(fleet.profiles_for, info.types))
            info.has_worker = not types.isdisjoint(info.types) if is_registered else has_fallback
        return _Known(limits, ordered, types if workers else None)

    def _change(self, name: str, spec: LimitSpec | None, value: str | None) -> None:
        self._store.rules.set_limit(name, spec, value)
        self._store.rules.wake_held_back(self._store.scanning.levels())


def _limit_info(limit: StoredLimit, source: Literal["api", "code"], types: list[str]) -> LimitInfo:
    return LimitInfo(
        **asdict(limit) | {"name": decode_type(limit.name)}, source=source, types=types
    )


def _apply(limits: dict[str, LimitInfo], stored: StoredLimit) -> None:
    """Adds what an operator has set. A whole limit must come before its values."""
    name = decode_type(stored.name)
    known = limits.get(name)
    if stored.value is not None:
        known = limits.setdefault(name, LimitInfo(name=name, source="api", types=[name]))
        known.values.append(ValueLimit(**asdict(stored)))
        return
    limits[name] = info = _limit_info(stored, "api", known.types if known else [name])
    if known and known.ordered:
        info.ordered, info.key = True, known.key


def _find(limits: dict[str, LimitInfo], name: str) -> LimitInfo | None:
    found = [limit for limit in limits.values() if name in limit.types]
    if name in limits or len(found) <= 1:
        return limits.get(name) or next(iter(found), None)
    names = ", ".join(sorted(limit.name for limit in found))
    raise Conflict(f"{name} is under several limits; name one of {names}")


def _as_text(value: object) -> str | None:
    text = key_text(value)
    if value is not None and not (text and len(text) <= _MAX_VALUE_LENGTH):
        raise InvalidInput(
            f"value must be a number, or text of 1 to {_MAX_VALUE_LENGTH:,} characters"
        )
    return text


def _refuse_value_in_name(name: str, limits: dict[str, LimitInfo]) -> None:
    """It would be taken for a type that has no tasks, and limit nothing."""
    for separator in re.finditer("[:/=]", name):
        limit = limits.get(name[: separator.start()])
        if limit and limit.key:
            raise InvalidInput(
                f"no worker registers the type {name!r}; to give one {limit.key} its own figures, "
                f"name the limit {limit.name}, with the value {name[separator.end() :]!r} apart"
            )


def _check_value_limit(
    name: str, known: LimitInfo | None, spec: LimitSpec, *, has_workers: bool
) -> None:
    """With no live worker, nothing tells which limits the code declares."""
    if known is None and has_workers:
        raise NotFound(f"there is no limit on {name[:200]!r}")
    if known and not known.key and (has_workers or not known.values):
        raise InvalidInput(f"the limit {known.name} has no key, and so no values")
    has_other_key = known and known.key and spec.key not in (None, known.key)
    if has_other_key or spec.ordered or not (spec.rate_limit or spec.max_running):
        raise InvalidInput("a value takes rate_limit and max_running; key and ordered are for all")


def _check_keeps_order(known: LimitInfo, spec: LimitSpec) -> None:
    if spec.key not in (None, known.key) or spec.max_running not in (None, 1):
        raise InvalidInput(
            f"the limit {known.name} is ordered by {known.key}, so only its rate_limit can change"
        )
