"""A payload that does not fit this worker, while another version of its function is live."""

import random
from contextlib import suppress
from time import monotonic

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt
from workqueue.client.registry import Misfit
from workqueue.errors import RedisUnavailable
from workqueue.store.protocol import Profile, encode_type

_MAX_RETRIED = 50
_PROFILES_LIFETIME = 1.0


def is_last_misfit(attempt: Attempt) -> bool:
    failure = attempt.failure
    is_misfit = failure is not None and isinstance(failure.exception, Misfit)
    return is_misfit and not attempt.retries and attempt.entry.retried < _MAX_RETRIED


class Rollouts:
    def __init__(self, app: WorkQueue) -> None:
        self._app = app
        self._profiles: list[Profile] = []
        self._read_at = -_PROFILES_LIFETIME

    def spare(self, attempt: Attempt) -> None:
        """Makes its last misfit a free retry, if another worker may take it. This calls Redis."""
        if monotonic() - self._read_at >= _PROFILES_LIFETIME:
            with suppress(RedisUnavailable):
                self._profiles = self._app.store.fleet().profiles
            self._read_at = monotonic()
        task_type, arguments = encode_type(attempt.entry.type), attempt.handler.arguments
        own = arguments.signature if arguments else None
        if attempt.failure and any(p.signatures.get(task_type, own) != own for p in self._profiles):
            attempt.failure.uses_retry, attempt.failure.delay = False, random.uniform(0.5, 1.5)
