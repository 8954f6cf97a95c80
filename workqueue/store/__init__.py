"""The only code that knows Redis. Each change of state is one script in lua/."""

import os

from workqueue.settings import Settings
from workqueue.store.fleet import FleetStore
from workqueue.store.link import Connect, Link
from workqueue.store.rules import RuleStore
from workqueue.store.tasks import TaskStore
from workqueue.store.watching import Watcher


class Store:
    """One namespace on one Redis. Making it opens no connection."""

    def __init__(self, settings: Settings, connect: Connect | None = None) -> None:
        self.link = Link(settings, connect)
        self.tasks = TaskStore(self.link)
        self.fleet = FleetStore(self.link)
        self.rules = RuleStore(self.link)
        self._watchers: dict[int, Watcher] = {}

    @property
    def watcher(self) -> Watcher:
        """This process's own. A fork inherits no threads, and uWSGI's run no fork hooks."""
        pid = os.getpid()
        return self._watchers.get(pid) or self._watchers.setdefault(pid, Watcher(self.link))

    def close(self) -> None:
        self.watcher.close()
        self.link.drop_connections()
