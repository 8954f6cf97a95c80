"""Enqueueing inside a database transaction: checked at once, and sent after its commit."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NoReturn, cast

from workqueue.admin import Admin
from workqueue.client.handle import TaskHandle
from workqueue.client.submit import BY_INDEX, TaskRequest, prepare, prepare_all, submit
from workqueue.errors import Conflict, WorkQueueError
from workqueue.model.amounts import counted
from workqueue.model.text import one_line
from workqueue.store import NewTask, load_result, stops_every_enqueue
from workqueue.store.protocol import Label, decode_type
lazy from workqueue.client.app import WorkQueue

type Hold = Callable[[HeldTasks], None]

_MAX_NAMED = 20


def submit_or_hold(
    app: WorkQueue,
    tasks: Iterable[TaskRequest],
    label: Label | None,
    on_commit: object,
    read_result: Callable[[bytes], Any] = load_result,
) -> list[TaskHandle[Any]]:
    """For the calls in Python, which are the ones that can be inside a transaction."""
    if hold := app.find_transaction(on_commit):
        hold(held := HeldTasks(app, prepare_all(app.registry, tasks, label), read_result))
        return list(held.handles)
    admin = app.admin
    return [TaskHandle(admin, task_id, read_result) for task_id in submit(app, tasks, label).ids]


async def asubmit_or_hold(
    app: WorkQueue,
    task: TaskRequest,
    on_commit: object,
    read_result: Callable[[bytes], Any] = load_result,
) -> TaskHandle[Any]:
    if app.may_be_in_transaction(on_commit):
        enqueue = partial(submit_or_hold, app, [task], None, on_commit, read_result)
        return (await app.call_async(enqueue, on_commit))[0]
    shared = app.store.shared_enqueues
    if app.registry.check_task:  # which may block, or use a database
        task_id = await shared.prepare_and_enqueue(partial(prepare, app.registry, task))
    else:
        task_id = await shared.enqueue(prepare(app.registry, task))
    return TaskHandle(app.admin, task_id, read_result)


class _NoAdminYet:
    def __getattr__(self, _: str) -> NoReturn:
        raise Conflict(
            "this task is not queued: it was enqueued in a transaction that has not committed. "
            "Use its handle after the commit, or enqueue it with on_commit=False"
        )


class _HeldHandle(TaskHandle[Any]):
    def __init__(self, task_id: str, read_result: Callable[[bytes], Any]) -> None:
        super().__init__(cast(Admin, _NoAdminYet()), task_id, read_result)
        self.callbacks: list[Callable[[], object]] | None = []

    def when_queued(self, callback: Callable[[], object]) -> None:
        if self.callbacks is None:
            callback()
        else:
            self.callbacks.append(callback)


class HeldTasks:
    """The tasks of one call. Whatever holds them drops them, or gives them to send()."""

    def __init__(
        self, app: WorkQueue, tasks: list[NewTask], read_result: Callable[[bytes], Any]
    ) -> None:
        self.handles = [_HeldHandle(task.id, read_result) for task in tasks]
        self._app = app
        self._tasks = tasks
        self._is_sent = False
        self._error: WorkQueueError | None = None

    @staticmethod
    def send(calls: Sequence[HeldTasks]) -> None:
        """Sends those that have not been tried. The error names every task that is not queued."""
        untried = [call for call in calls if not (call._is_sent or call._error)]
        for _, together in groupby(untried, lambda call: call._app):
            HeldTasks._try(list(together), calls)
        for handle in (*call.handles for call in untried if call._is_sent):
            callbacks, handle.callbacks = handle.callbacks, None
            for callback in callbacks or ():
                callback()
        failed = [call for call in calls if call._error]
        if cause := failed and failed[0]._error:
            unsent = HeldTasks.describe(failed)
            error = cause.at(f"the transaction has committed, but {unsent} could not be queued")
            ids = [task.id for call in failed for task in call._tasks]
            vars(error).update(vars(cause), not_queued=ids)
            raise error

    @staticmethod
    def describe(calls: Sequence[HeldTasks]) -> str:
        tasks = [*call._tasks for call in calls]
        names = [f"{one_line(decode_type(task.type))} {task.id}" for task in tasks[:_MAX_NAMED]]
        listed = ", ".join(names + ["..."] * (len(tasks) > _MAX_NAMED))
        return f"{counted(len(tasks), 'task')} ({listed})"

    @staticmethod
    def _try(calls: list[HeldTasks], everything: Sequence[HeldTasks]) -> None:
        """In one round trip; or else call by call, so that one refusal does not lose the others."""
        app = calls[0]._app
        tasks, handles = [*c._tasks for c in calls], [*c.handles for c in calls]
        if any(task.parents for task in tasks):
            # `unique` may have given a parent another id.
            ids = {t.id: h.id for c in everything for t, h in zip(c._tasks, c.handles, strict=True)}
            for task in tasks:
                task.parents[:] = [ids.get(parent, parent) for parent in task.parents]
        for handle in handles:
            handle._admin = app.admin
        try:
            stored = app.store.enqueue.in_order(tasks, BY_INDEX, atomic=False)
        except WorkQueueError as error:
            for call in calls:
                if len(calls) == 1 or stops_every_enqueue(error):
                    call._error = error
                else:
                    HeldTasks._try([call], everything)
        else:
            for handle, task_id in zip(handles, stored.ids, strict=True):
                handle.id = task_id
            for call in calls:
                call._is_sent = True
