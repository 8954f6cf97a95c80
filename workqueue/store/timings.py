"""The fleet's figures for each type of task, over the last hour and day."""

from itertools import batched, islice

import msgspec

from workqueue.model.counters import SPANS, Reading, Span, TypeCounts
from workqueue.store.protocol import decode_type, encode_type
from workqueue.store.redis.client import Client

_TYPES_PER_STEP = 100

_decode_counts = msgspec.json.Decoder(TypeCounts).decode


def _slots_of(span: Span) -> tuple[int, int]:
    return span.slot_seconds * 1000, span.slots


class TimingStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def add(self, reading: Reading) -> None:
        spans = list(map(_slots_of, SPANS.values()))
        for step in batched(reading.items(), _TYPES_PER_STEP, strict=False):
            types = {encode_type(name): counts for name, counts in step}
            self._client.ask("timings", resend=False, types=types, spans=spans)

    def read(self, span: Span) -> tuple[float, dict[int, Reading]]:
        """Redis's time, and each slot by when it starts, in epoch seconds."""
        slots: dict[int, Reading] = {}
        skip = 0
        while skip < span.slots:
            reply = self._client.ask("timings", span=_slots_of(span), skip=skip)
            pairs = batched(reply["blobs"], 2, strict=True)
            for number, types in reply["slots"]:
                slots[number * span.slot_seconds] = {
                    decode_type(name.decode()): _decode_counts(counts)
                    for name, counts in islice(pairs, types)
                }
            skip += len(reply["slots"])
        return reply["now"] / 1000, dict(sorted(slots.items()))
