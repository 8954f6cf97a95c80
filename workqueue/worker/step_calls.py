"""Handlers' calls of step(), sleep() and receive(), which go to Redis with the worker's reports."""

from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from workqueue.client.context import Attempt, Deliver
from workqueue.store.protocol import StepAnswer, StepCall

LOST = StepAnswer(refusal="lost")
# A wait for Redis that is longer than this does not count towards a time-out.
_USUAL_SECONDS = 0.1


class PendingCall(NamedTuple):
    call: StepCall
    attempt: Attempt
    deliver: Deliver
    sent_at: float


def deliver_all(calls: list[PendingCall], answers: list[StepAnswer]) -> None:
    now, excused = monotonic(), set[Attempt]()
    for (_, attempt, deliver, sent_at), answer in zip(calls, answers, strict=False):
        if now - sent_at > _USUAL_SECONDS and attempt not in excused:
            attempt.excused += now - sent_at
            excused.add(attempt)
        attempt.waits_for_redis = False
        with suppress(RuntimeError):  # the handler has closed the event loop that it called from
            deliver(answer)
