"""Storing new tasks: parents first, and in steps that do not hold Redis for long."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeGuard

import msgspec

from workqueue.errors import (
    Conflict,
    InvalidInput,
    KeyTaken,
    NotReplicated,
    RedisUnavailable,
    TooLarge,
)
from workqueue.model.fields import MAX_PARENTS
from workqueue.model.task import DEBOUNCE_IS_UNORDERED, MAX_BATCH_BYTES, MAX_BATCH_TASKS
from workqueue.store.new_tasks import NewTask
from workqueue.store.protocol import Enqueued, Label, Message, without_none
from workqueue.store.redis.client import Client
from workqueue.store.task_info import describe_tasks

TOO_MANY_QUEUES = "there are 1,000 queues in use, which is the limit"
_COST_WITH_PARENTS = 4  # in plain tasks


class _Run(Message):
    queue: str
    type: str
    count: int
    retries: str | None = None


def _plain_runs(tasks: Sequence[NewTask]) -> list[_Run] | None:
    """None if any of the tasks has an option that a script must act on."""
    runs: list[_Run] = []
    run = _Run("", "", 0)
    for task in tasks:
        if task.options:
            return None
        if task.type != run.type or task.queue != run.queue or task.retries != run.retries:
            runs.append(run := _Run(task.queue, task.type, 0, task.retries))
        run.count += 1
    return runs


def _parents_first(tasks: Sequence[NewTask]) -> Sequence[int]:
    """The tasks' positions, in an order that creates each after those it depends on."""
    if not any(task.options and task.parents for task in tasks):
        return range(len(tasks))
    position_of = {task.id: position for position, task in enumerate(tasks)}
    graph = {
        position: [position_of[id] for id in task.parents if id in position_of]
        for position, task in enumerate(tasks)
    }
    if all(parent < position for position, parents in graph.items() for parent in parents):
        return list(graph)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(tasks[position].id for position in error.args[1][:20])
        raise InvalidInput(f"depends_on forms a cycle: {cycle}") from None


def in_steps(tasks: Sequence[NewTask]) -> Iterator[Sequence[NewTask]]:
    start = size = links = cost = 0
    for position, task in enumerate(tasks):
        own_links = len(task.parents) if task.options else 0
        own_cost = _COST_WITH_PARENTS if own_links else 1
        size, links, cost = size + len(task.body), links + own_links, cost + own_cost
        is_over = size > MAX_BATCH_BYTES or links > MAX_PARENTS or cost > MAX_BATCH_TASKS
        if position > start and is_over:
            yield tasks[start:position]
            start, size, links, cost = position, len(task.body), own_links, own_cost
    yield tasks[start:]


def refusal_error(refusal: dict[str, Any], task_id: str) -> Conflict | InvalidInput:
    if refusal["cause"] == "conflict":
        return Conflict(f"a task with the id {task_id!r} exists, with other content")
    if refusal["cause"] == "unknown_parent":
        return InvalidInput(
            f"depends_on names {refusal['parent']!r}, which is unknown or no longer kept"
        )
    if refusal["cause"] == "debounce_ordered":
        return InvalidInput(DEBOUNCE_IS_UNORDERED)
    if (option := refusal["cause"].removesuffix("_too_early")) != refusal["cause"]:
        return Conflict(f"{option} cannot be used until every worker runs this release")
    return Conflict(TOO_MANY_QUEUES)


def stops_every_enqueue(error: Exception) -> TypeGuard[RedisUnavailable]:
    """If not, callers that shared the failed call should be tried apart."""
    return isinstance(error, RedisUnavailable) and not isinstance(error, KeyTaken)


def outage_for(ids: list[str], error: RedisUnavailable) -> RedisUnavailable:
    """The error for the caller that sent these tasks, which names them if they may exist."""
    own = type(error)(str(error))
    if error.may_have_run or isinstance(error, NotReplicated):
        subject = f"task {ids[0]}" if len(ids) == 1 else "the tasks"
        own.args, own.ids = (f"{error}; {subject} may exist all the same",), ids
    own.may_have_run = error.may_have_run
    return own


class Enqueuing:
    def __init__(self, client: Client) -> None:
        self._client = client

    def in_order(
        self,
        tasks: Sequence[NewTask],
        label: Label,
        *,
        atomic: bool,
        on_step: Callable[[int], None] | None = None,
    ) -> Enqueued:
        """Unless `atomic`, a long list takes several steps. `on_step` hears how many are stored."""
        if atomic and sum(len(task.parents) for task in tasks) > MAX_PARENTS:
            raise TooLarge(f"one batch may name {MAX_PARENTS:,} ids in depends_on in all")
        order = _parents_first(tasks)
        tasks = [tasks[position] for position in order]
        ids, done, created = [""] * len(tasks), 0, 0
        for step in filter(None, [tasks] if atomic else in_steps(tasks)):
            try:
                enqueued = self.one_step(step, lambda index: label(order[done + index]))  # noqa: B023
            except RedisUnavailable as error:
                error.ids = [*(task.id for task in tasks[:done]), *error.ids]
                raise
            for position, task_id in zip(order[done : done + len(step)], enqueued.ids, strict=True):
                ids[position] = task_id
            done, created = done + len(step), created + enqueued.created
            if on_step:
                on_step(done)
        return Enqueued(ids, created)

    def one_step(
        self, tasks: Sequence[NewTask], label: Label | None = None, *, describe: bool = False
    ) -> Enqueued:
        """All or nothing. `describe` reads the first task back in the same step."""
        try:
            return self.store(tasks, label, describe=describe)
        except RedisUnavailable as error:
            raise outage_for([task.id for task in tasks], error) from None

    def store(
        self, tasks: Sequence[NewTask], label: Label | None = None, *, describe: bool = False
    ) -> Enqueued:
        """The same, for a caller that applies outage_for() itself."""
        ids = [task.id for task in tasks]
        if not describe and (runs := _plain_runs(tasks)):
            pairs = [*(task.id, task.body) for task in tasks]
            if "is_unusual" not in self._send("enqueue_plain", {"runs": runs}, pairs)[0]:
                return Enqueued(ids, len(ids))
        request = without_none(
            new_tasks=[task.header() for task in tasks],
            has_parents=any(task.parents for task in tasks),
            describe=MAX_PARENTS if describe else None,
        )
        reply, blobs = self._send("enqueue", request, [task.body for task in tasks])
        if refusal := reply.get("refusal"):
            error = refusal_error(refusal, ids[refusal["index"]])
            raise error.at(label(refusal["index"])) if label else error
        if reply["has_more"]:
            # The tasks are safe already, and any worker would finish this.
            with suppress(RedisUnavailable):
                self._client.repeat("resolve")
        created = len(ids)
        for index, existing in reply.get("existing", ()):
            # An id that was made here is found again only by a resend.
            if "fingerprint" in tasks[index].options or existing != ids[index]:
                created -= 1
            ids[index] = existing
        first = describe_tasks(reply["tasks"], blobs)[0] if describe else None
        return Enqueued(ids, created, first)

    def _send(
        self, script: str, request: object, bodies: Sequence[bytes | str]
    ) -> tuple[Any, list[bytes]]:
        fields, blobs = self._client.run(script, request, bodies, replicate=True)
        return msgspec.json.decode(fields), blobs
