"""The only code that knows Redis. The layers above use nothing but the names listed here."""

import os
from collections.abc import Callable

from workqueue.settings import Settings
from workqueue.store.enqueuing import Enqueued, Enqueuing, Label, in_steps, refusal_error
from workqueue.store.fleet import FleetStore, Session, decode_entry
from workqueue.store.inbox import Inbox
from workqueue.store.new_tasks import NewTask, from_junk, from_spec, new_task
from workqueue.store.peek import Peek
from workqueue.store.protocol import (
    ANY_TYPE,
    LAST_CHANCE,
    SUSPECT_CRASHES,
    Capacity,
    Completion,
    Entry,
    FetchReply,
    FetchRequest,
    HeartbeatReply,
    Limit,
    Pool,
    Profile,
    QueueShare,
    Report,
    StoredSchedule,
    decode_type,
    encode_type,
)
from workqueue.store.redis.client import Client, Connect
from workqueue.store.redis.fake import fake_connector
from workqueue.store.redis.server_info import ServerInfo
from workqueue.store.rules import RuleStore, stored_limit
from workqueue.store.task_info import moment
from workqueue.store.tasks import IDS_PER_STEP, Action, Scan, TaskStore
from workqueue.store.watcher import News, Watcher

__all__ = [
    "ANY_TYPE",
    "IDS_PER_STEP",
    "LAST_CHANCE",
    "SUSPECT_CRASHES",
    "Action",
    "Capacity",
    "Completion",
    "Connect",
    "Enqueued",
    "Entry",
    "FetchReply",
    "FetchRequest",
    "HeartbeatReply",
    "Label",
    "Limit",
    "NewTask",
    "News",
    "Pool",
    "PoolName",
    "Profile",
    "QueueShare",
    "Report",
    "Scan",
    "Session",
    "Store",
    "StoredSchedule",
    "as",
    "decode_entry",
    "decode_type",
    "encode_type",
    "fake_connector",
    "from_junk",
    "from_spec",
    "in_steps",
    "moment",
    "new_task",
    "refusal_error",
    "stored_limit",
]


class Store:
    """One namespace on one Redis. Making it opens no connection."""

    def __init__(self, settings: Settings, connect: Connect | None = None) -> None:
        self._client = client = Client(settings, connect)
        self._watchers: dict[int, Watcher] = {}
        self.address = client.address
        self.enqueue = Enqueuing(client)
        self.tasks = TaskStore(client)
        self.fleet = FleetStore(client)
        self.rules = RuleStore(client)

    @property
    def watcher(self) -> Watcher:
        """This process's own. A fork inherits no threads, and uWSGI's run no fork hooks."""
        pid = os.getpid()
        return self._watchers.get(pid) or self._watchers.setdefault(pid, Watcher(self._client))

    @property
    def server_info(self) -> ServerInfo:
        return self._client.server_info

    @property
    def breaks(self) -> int:
        """How many times Redis was lost or moved."""
        return self._client.breaks

    def inbox(self, worker: str, on_news: Callable[[], None]) -> Inbox:
        return Inbox(self._client, worker, lambda *_: on_news(), lambda: None)

    def peek(self, on_bare_entry: Callable[[], None]) -> Peek:
        return Peek(self._client, on_bare_entry)

    def close(self) -> None:
        self.watcher.close()
        self._client.drop_connections()
