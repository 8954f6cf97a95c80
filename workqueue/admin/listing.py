"""Finding tasks. A listing runs through sections of the store, a bounded step at a time."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from pydantic import Field, model_validator

from workqueue.errors import InvalidInput
from workqueue.model.fields import MAX_TYPE_LENGTH, Name, QueueName
from workqueue.model.task import ENDED_STATES, STATES, WAITING_STATES, State
from workqueue.model.validation import AnyCase, InputModel
from workqueue.model.views import QueueStats, TaskInfo, TaskPage
from workqueue.store import Scan, Store
from workqueue.store.protocol import level_of, split_level

_MAX_SCANNED_PER_PAGE = 25_000
_MAX_STEPS_PER_PAGE = 40
_MAX_BYTES_PER_PAGE = 4 * 1024 * 1024
_PARENTS_PER_LISTED_TASK = 100
_LISTING_ORDER: tuple[State, ...] = (
    "active",
    "pending",
    "retry",
    "scheduled",
    "blocked",
    "failed",
    "completed",
    "canceled",
)
_Position = Annotated[
    str, msgspec.Meta(pattern=r"^(-?[0-9]{1,18} [0-9]{1,18}|([0-9]{1,18} )?[!-~]{1,128})\Z")
]


class TaskFilter(InputModel):
    state: Annotated[Literal[State, "waiting"], AnyCase] | None = Field(
        None, description="`waiting` is scheduled, blocked, pending or retry."
    )
    queue: QueueName | None = None
    type: Annotated[str, Field(max_length=MAX_TYPE_LENGTH)] | None = None
    q: Annotated[str, Field(max_length=500)] | None = Field(
        None, description="Text in the payload, the metadata or the error, in any letter case."
    )
    group: Name | None = Field(None, description="A failure group's id.")
    parent: Name | None = Field(None, description="The task whose maps made them.")
    under: Annotated[str, Field(max_length=MAX_TYPE_LENGTH)] | None = Field(
        None, description="The name of a limit that they are under."
    )
    value: str | None = Field(None, max_length=1000, description="Their value of that limit's key.")

    @model_validator(mode="after")
    def _names_a_limit(self) -> Self:
        if self.value is not None and self.under is None:
            raise ValueError("value needs under, the limit whose key it is a value of")
        return self

    @property
    def states(self) -> tuple[State, ...]:
        if self.group:
            return ("failed",) if self.state in (None, "failed") else ()
        if self.state == "waiting":
            return WAITING_STATES
        return (self.state,) if self.state else STATES


class Count(NamedTuple):
    """Unless it `is_whole`, there may be more."""

    tasks: int
    is_whole: bool = True


class TaskQuery(TaskFilter):
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=1000)


class _Section(NamedTuple):
    """Sections sort in the order in which they are listed."""

    rank: int
    queue: str = ""
    negated_priority: int = 0

    @property
    def state(self) -> State:
        return _LISTING_ORDER[self.rank]


def _read_cursor(cursor: str | None) -> tuple[_Section, str | None]:
    if not cursor:
        return _Section(0), None
    try:
        decoded = base64.urlsafe_b64decode(cursor + "==")
        return msgspec.json.decode(decoded, type=tuple[_Section, _Position | None])
    except ValueError:
        raise InvalidInput("cursor must be the `next` of an earlier page") from None


def _cursor(section: _Section, position: str | None) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode((section, position))).decode().rstrip("=")


class Listing:
    def __init__(self, store: Store, own_queues: Sequence[str]) -> None:
        self._store = store
        self._own_queues = own_queues

    def page(self, query: TaskQuery) -> TaskPage:
        """Waiting tasks come in the order they will run, and ended ones newest first."""
        start, start_position = _read_cursor(query.cursor)
        tasks: list[TaskInfo] = []
        scanned = steps = size = 0
        for section in self._sections(query, _LISTING_ORDER):
            if section < start:
                continue
            position = start_position if section == start else None
            while True:
                if (
                    len(tasks) == query.limit
                    or scanned >= _MAX_SCANNED_PER_PAGE
                    or steps >= _MAX_STEPS_PER_PAGE
                    or size >= _MAX_BYTES_PER_PAGE
                ):
                    return TaskPage(tasks=tasks, next=_cursor(section, position), scanned=scanned)
                scan = self._scan(
                    section,
                    query,
                    limit=query.limit - len(tasks),
                    after=position,
                    newest_first=section.state in ENDED_STATES or None,
                )
                found = self._store.tasks.describe(scan.ids, links=_PARENTS_PER_LISTED_TASK)
                tasks += (task for task in found if task.state == section.state)
                scanned, steps, size = scanned + scan.scanned, steps + 1, size + scan.bytes
                position = scan.cursor
                if position is None:
                    break
        return TaskPage(tasks=tasks, next=None, scanned=scanned)

    def scans(self, wanted: TaskFilter, state: State) -> Iterator[Scan]:
        """Every step through one state, oldest first. `pending` gives the claimed tasks too."""
        ended_by = self._store.tasks.now() if state in ENDED_STATES else None
        for section in self._sections(wanted, [state]):
            step = partial(self._scan, section, wanted, ended_by=ended_by, with_claimed=True)
            yield (scan := step())
            while scan.cursor:
                yield (scan := step(after=scan.cursor))

    def count(self, wanted: TaskFilter, queues: list[QueueStats]) -> dict[State, Count]:
        """How many match in each state. The smallest go first, in case not all can be searched."""

        def size(state: State) -> int:
            return sum(getattr(each, state) for each in queues if wanted.queue in (None, each.name))

        if wanted.model_dump(exclude_none=True).keys() <= {"state", "queue"}:
            return {state: Count(size(state)) for state in wanted.states}
        counts, steps = dict.fromkeys(wanted.states, Count(0)), 0
        for state in sorted(filter(size, wanted.states), key=size):
            found, is_whole = set[str](), True
            for scan in self.scans(wanted, state):
                found.update(id for id in scan.ids if scan.claimed.get(id, state) == state)
                if (steps := steps + 1) >= _MAX_STEPS_PER_PAGE and scan.cursor:
                    is_whole = False
                    break
            counts[state] = Count(len(found), is_whole)
        return counts

    def _sections(self, wanted: TaskFilter, states: Sequence[State]) -> Iterator[_Section]:
        for state in filter(wanted.states.__contains__, states):
            rank = _LISTING_ORDER.index(state)
            if state != "pending":
                yield _Section(rank)
                continue
            levels = map(split_level, self._store.scanning.levels(self._own_queues))
            yield from sorted(
                _Section(rank, queue, -priority)
                for queue, priority in levels
                if wanted.queue in (None, queue)
            )

    def _scan(self, section: _Section, wanted: TaskFilter, **step: Any) -> Scan:
        step |= wanted.model_dump(include={"type", "group", "parent", "under", "value"})
        queue = level_of(section.queue, -section.negated_priority) or wanted.queue
        return self._store.scanning.step(wanted.q, section=section.state, queue=queue, **step)
