"""Finding tasks. A listing runs through sections of the store, a bounded step at a time."""

import base64
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from workqueue.errors import InvalidInput
from workqueue.model.fields import MAX_TYPE_LENGTH, Name, QueueName
from workqueue.model.task import ENDED_STATES, State
from workqueue.model.validation import InputModel
from workqueue.model.views import TaskInfo, TaskPage
from workqueue.store import Store
from workqueue.store.protocol import IDS_PER_STEP, Scan, level_of, split_level

MAX_SCANNED_PER_PAGE = 5000
_SCANNED_PER_STEP = 1000
_MAX_STEPS_PER_PAGE = 25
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
    state: Annotated[State, BeforeValidator(lambda text: str(text).lower())] | None = None
    queue: QueueName | None = None
    type: Annotated[str, Field(max_length=MAX_TYPE_LENGTH)] | None = None
    q: Annotated[str, Field(max_length=500)] | None = Field(
        None, description="Text in the payload, the metadata or the error, in any letter case."
    )
    group: Name | None = Field(None, description="A failure group's id.")


class TaskQuery(TaskFilter):
    cursor: str | None = Field(None, description="The `next` of the page before.")
    limit: int = Field(50, ge=1, le=1000)


class _Section(NamedTuple):
    """Sections sort in the order in which they are listed."""

    rank: int
    queue: str = ""
    lowness: int = 0  # its priority, negated

    @property
    def state(self) -> State:
        return _LISTING_ORDER[self.rank]


def _sections(store: Store, wanted: TaskFilter, states: Sequence[State]) -> Iterator[_Section]:
    for state in states:
        if wanted.state not in (None, state) or (wanted.group and state != "failed"):
            continue
        rank = _LISTING_ORDER.index(state)
        if state != "pending":
            yield _Section(rank)
            continue
        levels = map(split_level, store.tasks.levels_with_pending())
        yield from sorted(
            _Section(rank, queue, -priority)
            for queue, priority in levels
            if wanted.queue in (None, queue)
        )


def _scan(store: Store, section: _Section, wanted: TaskFilter, **step: Any) -> Scan:
    queue = level_of(section.queue, -section.lowness) or wanted.queue
    step.update(section=section.state, queue=queue, group=wanted.group)
    return store.tasks.scan(wanted.type, wanted.q, most=_SCANNED_PER_STEP, **step)


def _mentions(task: TaskInfo, text: str | None) -> bool:
    if not text:
        return True
    wanted = text.casefold()
    documents = [task.payload, task.metadata] if task.metadata else [task.payload]
    json = b"\n".join(map(to_json, documents)).decode().casefold()
    as_json = to_json(wanted).decode()[1:-1]
    return wanted in (task.error or "").casefold() or wanted in json or as_json in json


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


def list_tasks(store: Store, query: TaskQuery) -> TaskPage:
    """Waiting tasks come in the order they will run, and ended ones newest first."""
    start, start_position = _read_cursor(query.cursor)
    tasks: list[TaskInfo] = []
    scanned = steps = size = 0
    for section in _sections(store, query, _LISTING_ORDER):
        if section < start:
            continue
        position = start_position if section == start else None
        while True:
            if (
                len(tasks) == query.limit
                or scanned >= MAX_SCANNED_PER_PAGE
                or steps >= _MAX_STEPS_PER_PAGE
                or size >= _MAX_BYTES_PER_PAGE
            ):
                return TaskPage(tasks=tasks, next=_cursor(section, position), scanned=scanned)
            scan = _scan(
                store,
                section,
                query,
                limit=query.limit - len(tasks),
                after=position,
                newest_first=section.state in ENDED_STATES or None,
            )
            found = store.tasks.describe(scan.ids, links=_PARENTS_PER_LISTED_TASK)
            tasks += (t for t in found if t.state == section.state and _mentions(t, query.q))
            scanned, steps, size = scanned + scan.scanned, steps + 1, size + scan.bytes
            position = scan.cursor
            if position is None:
                break
    return TaskPage(tasks=tasks, next=None, scanned=scanned)


def matching_ids(
    store: Store, wanted: TaskFilter, states: Sequence[State]
) -> Iterator[tuple[State, list[str]]]:
    """Oldest first. Tasks that end meanwhile are left out, so retrying them all comes to an end."""
    began = store.tasks.now()
    for section in _sections(store, wanted, states):
        position = None
        while True:
            ended_by = began if section.state in ENDED_STATES else None
            scan = _scan(
                store, section, wanted, limit=IDS_PER_STEP, after=position, ended_by=ended_by
            )
            ids = scan.ids
            if wanted.q:
                ids = [t.id for t in store.tasks.describe(ids, links=0) if _mentions(t, wanted.q)]
            yield section.state, ids
            position = scan.cursor
            if position is None:
                break
