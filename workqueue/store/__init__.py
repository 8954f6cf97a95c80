"""The only code that knows Redis. The layers above use only this file's names and protocol.py's."""

from collections.abc import Callable
from functools import partial

from workqueue.settings import Settings
from workqueue.store.adoption import adopt_bare_entries
from workqueue.store.enqueuing import Enqueuing, stops_every_enqueue
from workqueue.store.fleet import Fetched, Session, heartbeat_interval, read_fleet
from workqueue.store.inbox import Inbox
from workqueue.store.limit_usage import add_usage
from workqueue.store.limits import StoredLimit, decode_rule, encode_rule, key_text
from workqueue.store.migration import Migration
from workqueue.store.new_tasks import NewTask, from_spec, new_task
from workqueue.store.peek import Peek
from workqueue.store.redis.client import Client, Connect
from workqueue.store.redis.fake import fake_connector
from workqueue.store.redis.pools import runtime
from workqueue.store.redis.server_info import ServerInfo
from workqueue.store.results import (
    ResultNote,
    failure_in,
    join_result,
    load_result,
    split_result,
)
from workqueue.store.rules import RuleStore
from workqueue.store.scanning import Scan, Scanning
from workqueue.store.shared_enqueues import SharedEnqueues
from workqueue.store.steps import MapCall, StepStore, refusal_text
from workqueue.store.tasks import TaskStore
from workqueue.store.timings import TimingStore
from workqueue.store.watcher import News, Watcher

__all__ = [
    "Connect",
    "Fetched",
    "MapCall",
    "NewTask",
    "News",
    "ResultNote",
    "Scan",
    "Session",
    "Store",
    "StoredLimit",
    "decode_rule",
    "encode_rule",
    "failure_in",
    "fake_connector",
    "from_spec",
    "heartbeat_interval",
    "join_result",
    "key_text",
    "load_result",
    "new_task",
    "refusal_text",
    "split_result",
    "stops_every_enqueue",
]


class Store:
    """One namespace on one Redis. Making it opens no connection."""

    def __init__(self, settings: Settings, connect: Connect | None = None) -> None:
        self._client = client = Client(settings, connect)
        self._watchers: dict[object, Watcher] = {}
        self._shared: dict[object, SharedEnqueues] = {}
        self.address = client.address
        self.reserve_connection = client.reserve_connection
        self.enqueue = Enqueuing(client)
        self.tasks = TaskStore(client)
        self.steps = StepStore(client)
        self.rules = RuleStore(client)
        self.scanning = Scanning(client)
        self.timings = TimingStore(client)
        self.add_usage = partial(add_usage, client)
        self.fleet = partial(read_fleet, client)
        self.adopt = partial(adopt_bare_entries, client)
        self.session = partial(Session, client)
        self.migration = Migration(client)
        self.peek = partial(Peek, client)

    @property
    def watcher(self) -> Watcher:
        """A new one after a fork or a monkey patch, which its thread would not outlast."""
        key = runtime()
        return self._watchers.get(key) or self._watchers.setdefault(
            key, Watcher(self._client, self.tasks.mark_read)
        )

    @property
    def shared_enqueues(self) -> SharedEnqueues:
        """Likewise."""
        key = runtime()
        return self._shared.get(key) or self._shared.setdefault(key, SharedEnqueues(self.enqueue))

    @property
    def server_info(self) -> ServerInfo:
        return self._client.server_info

    @property
    def breaks(self) -> int:
        """How many times Redis was lost or moved."""
        return self._client.breaks

    def check_server(self) -> None:
        """Raises unless Redis answers, and is one that tasks may be stored in."""
        self._client.run("check", {}, vet=True)

    def inbox(self, worker: str, on_news: Callable[[], None]) -> Inbox:
        return Inbox(self._client, worker, lambda *_: on_news())

    def close(self) -> None:
        self.watcher.close()
        self._client.drop_connections()
