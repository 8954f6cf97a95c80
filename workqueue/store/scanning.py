"""Going through stored tasks, a bounded step at a time."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any
from unicodedata import normalize

import msgspec

from workqueue.model.task import DEFAULT_QUEUE, State
from workqueue.model.text import one_line
from workqueue.store.adoption import adopt_bare_entries
from workqueue.store.protocol import IDS_PER_STEP, Message, decode_body, encode_type
from workqueue.store.redis.client import Client
from workqueue.store.task_info import decode_attempt

_SCANNED_PER_STEP = 1000
_AROUND_PUNCTUATION = re.compile(r"\s*([][{}:,])\s*")


class Scan(Message):
    """`claimed` has the state that each claimed task is shown in. Those that are `linked` may
    have dependents or children.
    """

    scanned: int
    bytes: int
    ids: list[str] = []
    cursor: str | None = None
    claimed: dict[str, State] = {}
    linked: list[str] = []


def _folded(text: str) -> str:
    return normalize("NFC", one_line(text).casefold().replace("İ".casefold(), "i"))


@lru_cache(maxsize=64)
def _pattern_for(text: str) -> re.Pattern[str]:
    """It finds the text as it is or as JSON spells it, however that JSON is spaced."""
    spellings = (text, msgspec.json.encode(text).decode()[1:-1])
    patterns = (
        r"\s*".join(re.escape(_folded(part)) for part in _AROUND_PUNCTUATION.split(each) if part)
        for each in spellings
    )
    return re.compile("|".join(dict.fromkeys(patterns)))


def _mentions(text: str, stored_body: bytes, reason: bytes, last_attempt: bytes) -> bool:
    body = decode_body(stored_body)
    places = [str(each, "utf-8") for each in (body.payload, body.metadata, reason) if each]
    if last_attempt:
        attempt = decode_attempt(last_attempt)
        places.append(f"{attempt['error_type'] or ''}: {attempt['error']}")
    return any(map(_pattern_for(text).search, map(_folded, places)))


class Scanning:
    def __init__(self, client: Client) -> None:
        self._client = client

    def levels(self, own_queues: Iterable[str] = ()) -> list[str]:
        """Those that have tasks pending or claimed."""
        reply = self._client.ask("levels", queues=[DEFAULT_QUEUE, *own_queues])
        return list(reply.get("levels", ()))

    def step(self, text: str | None, limit: int | None = None, **request: Any) -> Scan:
        """One step of lua/scan.lua, which names the other inputs. It stops at `limit` matches."""
        for name in ("type", "under"):
            request[name] = None if request[name] is None else encode_type(request[name])
        reply = self._client.ask(
            "scan",
            most=_SCANNED_PER_STEP,
            limit=limit if limit and not text else _SCANNED_PER_STEP,
            with_text=bool(text),
            **request,
        )
        scan = msgspec.convert(reply, Scan)
        if "bare" in reply:
            adopt_bare_entries(self._client, request["queue"], reply["bare"])
        if text:
            candidates, scan.ids, scan.bytes = scan.ids, [], 0
            for at, texts in enumerate(batched(reply["blobs"], 3, strict=True)):
                if _mentions(text, *texts):
                    scan.ids.append(candidates[at])
                    scan.bytes += len(texts[0])
                    if len(scan.ids) == limit and at + 1 < len(candidates):
                        scan.scanned, scan.cursor = reply["marks"][at]
                        break
        return scan

    def dependents(
        self, ids: Sequence[str], states: Sequence[State]
    ) -> tuple[dict[str, State], list[str]]:
        """Those of the tasks that are in these states, and the ids that may go down with them."""
        counted, others, done, after = dict[str, State](), [], 0, None
        while step := ids[done : done + IDS_PER_STEP]:
            reply = self._client.ask("dependents", ids=step, states=states, after=after)
            counted |= reply.get("counted", {})
            others += reply.get("dependents", ())
            for prefix, children in reply.get("maps", ()):
                others += (f"{prefix}.{index}" for index in range(children))
            done, after = done + reply["reached"], reply.get("after")
        return counted, others
