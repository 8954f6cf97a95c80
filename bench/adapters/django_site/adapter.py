"""What the adapters of the `django.tasks` backends share."""

import os
from collections.abc import Coroutine, Sequence
from typing import Any, cast

import django

from bench.adapters import Adapter
from bench.trial.payloads import Data


class DjangoAdapter(Adapter):
    fills_in_bulk = True

    async def connect(self) -> None:
        os.environ["DJANGO_SETTINGS_MODULE"] = f"{__package__}.settings"  # The worker's too.
        django.setup()
        from bench.adapters.django_site.tasks import job  # Declaring it needs the settings.

        self._job = job

    async def enqueue(self, data: Data) -> Any:
        return self._job.enqueue(data)

    async def enqueue_many(self, bulk: Sequence[Data]) -> None:
        for data in bulk:
            self._job.enqueue(data)

    def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        """With no event loop, as in a sync view: under one, Django refuses to make a query."""
        try:
            work.send(None)
        except StopIteration as end:
            return cast(T, end.value)
        raise RuntimeError("this measure needs an event loop")
