"""The operator's actions. The REST API, the commands and the dashboard all call these."""

from collections.abc import Iterator
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from typing import Any

from workqueue.admin.limits import Limits
from workqueue.admin.listing import Count, Listing, TaskFilter, TaskQuery
from workqueue.admin.schedules import Schedules
from workqueue.admin.sweeps import STATES_FOR, Selection, SideEffects, Sweeps
from workqueue.admin.timings import SpanQuery, TimingsQuery, type_timings
from workqueue.errors import Conflict, TaskNotFound
from workqueue.model.fields import MAX_PARENTS, NAME_PATTERN
from workqueue.model.jsontext import write_json
from workqueue.model.task import SignalSpec, State, TaskOptions
from workqueue.model.views import (
    ActivityMinute,
    FailureGroups,
    HistoryStats,
    QueueStats,
    TaskInfo,
    TaskPage,
    TypeTimings,
    WorkerInfo,
    Workers,
)
from workqueue.settings import DEFAULT_WEIGHTS, Settings
from workqueue.store import News, Store
from workqueue.store.protocol import Action

__all__ = [
    "PAST_TENSE",
    "STATES_FOR",
    "Action",
    "Admin",
    "Count",
    "Selection",
    "SideEffects",
    "SpanQuery",
    "TaskFilter",
    "TaskQuery",
    "TimingsQuery",
]

PAST_TENSE: dict[Action, str] = {"cancel": "Canceled", "retry": "Retried", "delete": "Deleted"}
_REFUSALS: dict[Action, str] = {
    "cancel": "it has ended already",
    "retry": "only a failed, canceled or delayed task can be retried",
    "delete": "cancel it first",
}
_DONE = ("done", "asked")


class Admin:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._own_queues = list(settings.queues or DEFAULT_WEIGHTS)
        self.listing = Listing(store, self._own_queues)
        self.sweeps = Sweeps(store, self.listing)
        self.schedules = Schedules(store)
        self.limits = Limits(store)

    def ping(self) -> None:
        """Raises RedisUnavailable unless Redis answers."""
        self._store.tasks.now()

    def now(self) -> datetime:
        """Redis's clock, which all stored times come from."""
        return datetime.fromtimestamp(self._store.tasks.now() / 1000, UTC)

    def get(self, task_id: str) -> TaskInfo:
        for task in self._store.tasks.describe(
            [_possible(task_id)], links=MAX_PARENTS, is_read=True
        ):
            return task
        raise TaskNotFound(task_id)

    def watch(
        self, task_id: str, future: Future[News] | None = None, *, progress: bool = False
    ) -> Future[News]:
        """A future for the task's end. A caller that may be canceled meanwhile brings its own."""
        future = future or Future()
        self._store.watcher.watch(_possible(task_id), future, progress=progress)
        return future

    def wait(self, task_id: str, seconds: float | None) -> TaskInfo:
        """The task, once it ends or `seconds` have passed."""
        wait([future := self.watch(task_id)], seconds)
        future.cancel()
        return self.get(task_id)

    def tasks(self, **query: Any) -> TaskPage:
        """A page of tasks. It takes the fields of TaskQuery."""
        return self.listing.page(TaskQuery.parse(query))

    def count_tasks(self, **filters: Any) -> dict[State, Count]:
        """How many match in each state. It searches about as far as one page does."""
        return self.listing.count(TaskFilter.parse(filters), self.queue_stats(with_ages=False))

    def iter_tasks(self, **filters: Any) -> Iterator[TaskInfo]:
        """Every task that matches, fetched a page at a time."""
        cursor = None
        while True:
            page = self.tasks(**filters, cursor=cursor, limit=1000)
            yield from page.tasks
            if (cursor := page.next) is None:
                return

    def cancel(self, task_id: str) -> TaskInfo:
        """A running task is only told, and shows `cancel_requested` until it has stopped."""
        self.apply("cancel", task_id)
        return self.get(task_id)

    def retry(self, task_id: str) -> TaskInfo:
        self.apply("retry", task_id)
        return self.get(task_id)

    def delete(self, task_id: str) -> None:
        self.apply("delete", task_id)

    def signal(self, task_id: str, name: str, value: Any = None, *, id: str | None = None) -> bool:
        """Returns False if a signal of that name was sent with this `id` before."""
        signal = SignalSpec.parse({"name": name, "id": id})
        json = write_json(value, "the signal's value")
        return self._store.steps.signal(_possible(task_id), signal.name, json, signal.id)

    def apply(self, action: Action, task_id: str) -> bool:
        """Returns False if the task is running and has only been told to cancel."""
        (answer,) = self._store.tasks.act(action, [_possible(task_id)])
        if answer == "unknown":
            raise TaskNotFound(task_id)
        if answer == "duplicate":
            raise Conflict(f"cannot retry task {task_id}: a live task has its unique key")
        if answer == "orphaned":
            raise Conflict(f"cannot retry task {task_id}: {self.get(task_id).error}")
        if answer not in _DONE:
            raise Conflict(
                f"cannot {action} task {task_id}, which is {answer}: {_REFUSALS[action]}"
            )
        return answer == "done"

    def apply_to_ids(self, action: Action, ids: list[str], only_state: State | None = None) -> int:
        """Returns how many it applied to. Tasks whose state forbids it are passed over."""
        ids = [task_id for task_id in ids if NAME_PATTERN.fullmatch(task_id)]
        answers = self._store.tasks.act(action, ids, [only_state] if only_state else None)
        return sum(answer in _DONE for answer in answers)

    def apply_to_matching(self, action: Action, **fields: Any) -> int:
        """The same for all tasks that match the fields of TaskFilter."""
        return self.sweeps.apply(self.sweeps.select(action, TaskFilter.parse(fields), at_once=True))

    def queue_stats(self, *, with_ages: bool = True) -> list[QueueStats]:
        """Every queue in use, those in the settings first."""
        stats = self._store.tasks.queue_stats(self._own_queues, with_ages=with_ages)
        rank = {name: position for position, name in enumerate(self._own_queues)}
        return sorted(stats, key=lambda queue: (rank.get(queue.name, len(rank)), queue.name))

    def history_stats(self) -> HistoryStats:
        """The bytes of ended tasks that are kept, and how many were trimmed before their age."""
        return self._store.tasks.history_stats()

    def count_pending(self) -> int:
        """In all queues."""
        return sum(queue.pending for queue in self.queue_stats(with_ages=False))

    def pause(self, queue: str) -> QueueStats:
        return self._set_paused(queue, paused=True)

    def resume(self, queue: str) -> QueueStats:
        return self._set_paused(queue, paused=False)

    def workers(self) -> list[WorkerInfo]:
        return self.fleet().workers

    def fleet(self) -> Workers:
        """The live workers, and those that died lately."""
        return self._store.fleet().info

    def types(self, span: str = "hour", *, series: bool = False) -> list[TypeTimings]:
        """Each type's rate, failures and times over the last hour or day, the slowest first."""
        return type_timings(self._store, TimingsQuery.parse({"span": span, "series": series}))

    def failure_groups(self, limit: int = 100) -> FailureGroups:
        return self._store.tasks.failure_groups(limit)

    def activity(self, minutes: int) -> list[ActivityMinute]:
        """Figures for each of the last `minutes` minutes, up to a day. It samples the depth too."""
        return self._store.tasks.activity(minutes)

    def _set_paused(self, queue: str, *, paused: bool) -> QueueStats:
        name = TaskOptions.parse({"queue": queue}).queue or ""
        self._store.tasks.set_paused(name, paused)
        stats = self._store.tasks.queue_stats([name], with_ages=True)
        return next(queue for queue in stats if queue.name == name)


def _possible(task_id: str) -> str:
    if not NAME_PATTERN.fullmatch(task_id):
        raise TaskNotFound(task_id[:200])
    return task_id
