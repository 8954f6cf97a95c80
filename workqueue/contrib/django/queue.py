"""The project's one WorkQueue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asgiref.sync import AsyncToSync, sync_to_async
from django.conf import settings

from workqueue import HeldTasks, WorkQueue
from workqueue.contrib.django.connections import Connections
from workqueue.contrib.django.transactions import commits_inside_tests, open_transaction
from workqueue.errors import SetupError
from workqueue.settings import Settings, variable_name, warn_of_near_misses


def _django_settings() -> dict[str, Any]:
    """The dict WORKQUEUE, over any that have their variable's name, such as REDIS_URL."""
    named = {name: getattr(settings, variable_name(name), None) for name in Settings.model_fields}
    warn_of_near_misses(dir(settings))
    in_dict = getattr(settings, "WORKQUEUE", {})
    if not isinstance(in_dict, dict):
        raise SetupError("the Django setting WORKQUEUE must be a dict")
    given = named | {str(name).lower(): value for name, value in in_dict.items()}
    return {name: str(each) if isinstance(each, Path) else each for name, each in given.items()}


class DjangoQueue(WorkQueue):
    source_of_overrides = "Django's settings or a flag"

    def __init__(self) -> None:
        super().__init__(**_django_settings())
        # Each async task that makes a query holds a connection, and Postgres allows 100 in all.
        self.set_defaults(async_concurrency=20)
        self._connections = Connections(self)

    def check[F: Callable[[str, dict[str, Any]], object]](self, check_task: F) -> F:
        """It is added to any earlier one, since the backend has its own."""
        earlier = self.registry.check_task
        super().check(check_task)
        if earlier:
            self.registry.check_task = lambda *task: (earlier(*task), check_task(*task))
        return check_task

    def find_transaction(self, on_commit: object) -> Callable[[HeldTasks], None] | None:
        if on_commit is None or on_commit is True:
            return open_transaction()
        return super().find_transaction(on_commit)

    def may_be_in_transaction(self, on_commit: object) -> bool:
        if on_commit not in (None, True):
            return super().may_be_in_transaction(on_commit)
        # Under async_to_sync, the thread that waits for this may have a transaction open.
        return bool(getattr(AsyncToSync.executors, "current", None))

    async def call_async[T](self, enqueue: Callable[[], T], on_commit: object) -> T:
        if on_commit not in (None, True):
            return await super().call_async(enqueue, on_commit)
        if self.may_be_in_transaction(on_commit):
            return await sync_to_async(enqueue)()
        return await super().call_async(enqueue, None)

    @contextmanager
    def under_test(self) -> Iterator[None]:
        with self._connections.shared_with_handlers(), commits_inside_tests():
            self.runs_one_at_a_time = True
            try:
                yield
            finally:
                self.runs_one_at_a_time = False


wq = DjangoQueue()
