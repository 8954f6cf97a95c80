"""The only code that knows Redis. Each change of state is one script in lua/."""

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
        self.watcher = Watcher(self.link)

    def close(self) -> None:
        self.watcher.close()
        self.link.drop_connections()
