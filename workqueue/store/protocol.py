"""What passes in and out of the store. Times are Redis's, in epoch milliseconds."""

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import quote, unquote

import msgspec
from msgspec import Raw, Struct, defstruct, field

from workqueue.model.options import KEPT_OPTIONS, HasOptions
from workqueue.model.views import StepKind, TaskInfo

Pool = Literal["thread", "async", "process"]
Action = Literal["cancel", "retry", "delete"]
# From a task's position in a batch to its name in an error.
Label = Callable[[int], str]
IDS_PER_STEP = 500
ANY_TYPE = "*"
_EMPTY_TYPE = "%"


@lru_cache(maxsize=1024)
def encode_type(task_type: str) -> str:
    """A type as records and keys hold it: one word that cannot be mistaken for anything else."""
    return quote(task_type, safe="", errors="replace") or _EMPTY_TYPE


def decode_type(encoded: str) -> str:
    return "" if encoded == _EMPTY_TYPE else unquote(encoded)


def level_of(queue: str, priority: int | None) -> str:
    """Where a queue's tasks of one priority wait (lua/lib/priorities.lua)."""
    return f"{queue}@{priority}" if priority else queue


def split_level(level: str) -> tuple[str, int]:
    queue, _, priority = level.partition("@")
    return queue, int(priority or 0)


class Message(Struct, omit_defaults=True, gc=False):
    pass


class _Head(Message, HasOptions, kw_only=True):
    type: str
    invalid: str | None = None


_KEPT = [(name, option.plain_type | None, None) for name, option in KEPT_OPTIONS.items()]
if TYPE_CHECKING:
    _WithOptions = _Head
else:
    _WithOptions = defstruct("_WithOptions", _KEPT, bases=(_Head,), kw_only=True)


class Body(_WithOptions, kw_only=True):
    """The part of a task that never changes. It is `declared` if its enqueuer knew its handler.

    `set_fields` says which fields of the payload's models were set (see client/structure.py).
    `positional` is how many arguments came by position, which matters to a function's wrapper.
    """

    declared: bool = False
    set_fields: Any = None
    positional: int = 0
    trace: str | None = None
    schedule: str | None = None
    metadata: Raw = Raw()
    payload: Raw


class Entry(Body, kw_only=True):
    """A task as its list holds it, and as a worker gets it.

    `created` is left out when it is the millisecond of `ready_at`.
    """

    id: str
    ready_at: int = field(name="stamp")
    retries: int
    inherit: bool = False
    created: int = 0
    attempts: int = 0
    retried: int = 0
    crashes: int = 0
    owes_retry: Literal["alone", "shared"] | None = None
    cohort: str | None = None
    parents: int = 0
    parent_results: list[Raw] | None = None
    steps: int = 0


decode_body = msgspec.json.Decoder(Body).decode
decode_entry = msgspec.json.Decoder(Entry).decode


class Step(Message):
    """A stored call of step(), sleep(), receive() or map(): a run's `nth` of its kind and name.

    A map counts its `children`: those `made`, those `finished`, and of these the `failed`.
    """

    number: int
    kind: StepKind
    name: str
    nth: int
    started: int
    ended: int | None = None
    due: int | None = None
    has_timed_out: bool = False
    children: int | None = None
    made: int = 0
    finished: int = 0
    failed: int = 0
    prefix: str = ""
    raises: bool = False
    runs_again: bool = False
    is_too_large: bool = False


decode_step = msgspec.json.Decoder(Step).decode


class StepCall(Message):
    """A step gives its `value` and how long it `took`; the others may say how long to `wait`."""

    id: str
    token: str
    kind: StepKind
    name: str
    nth: int
    value: str | None = None
    took: int = 0
    wait: int | None = None


class StepAnswer(Message):
    """It is empty if the call's own value was stored."""

    step: Step | None = None
    value: str | None = None
    refusal: str | None = None


class Clash(Message):
    """A handler waits for a task that needs a slot of a limit under which the handler runs."""

    waiter: str
    awaited: str
    limit: str
    bucket: str
    max_running: int


class Enqueued(NamedTuple):
    ids: list[str]
    created: int
    first: TaskInfo | None = None


class Completion(Message):
    """The tasks of one claim that have completed, all with a result or all without one.

    `size` is their bytes in all.
    """

    token: str
    ids: list[str]
    size: int
    results: dict[str, str] | None = None


class Report(Message):
    id: str
    token: str
    verdict: Literal["retry", "fail", "release", "suspend", "news", "returned"]
    error: str | None = None
    traceback: str | None = None
    group: str | None = None
    retries_left: int | None = None
    delay: int | None = None
    error_type: str | None = None
    progress: str | None = None
    logs: str | None = None
    has_started: bool = False
    needs_handler: bool = False
    runs_on: bool = False
    has_finished: bool = False
    is_for_crash: bool = False
    pause: int | None = None
    paused_limit: str | None = None
    awaits: list[int] | None = None
    failed_maps: list[int] = []


class QueueShare(Message, rename={"virtual_time": "pass"}):
    """A queue's weight, and how much of its share this worker has had."""

    name: str
    weight: int
    virtual_time: float = 0
    turn: int = 0


class Capacity(Message, kw_only=True):
    """A worker that holds suspects takes no others but those of their `cohort`."""

    room: dict[Pool, int]
    cohort: str | None = None


class FetchRequest(Capacity, kw_only=True):
    token: str
    queues: list[QueueShare]
    fallback_pool: Pool
    start_within: int
    max_tasks: int
    pools: dict[str, Pool] = {}
    rules: dict[str, Raw] = {}
    reads_ahead: bool = False
    has_fallback: bool = False
    strict: bool = False


class FetchReply(Message):
    """`runs` says which queue the claimed entries came from: a name and a count, in order.

    `bare` is a queue, and where in its list another client's entries begin. `rated` and `expiring`
    name claimed entries by position, the latter with a deadline.
    """

    now: int
    registered: bool
    has_more: bool
    unfilled: Capacity | None = None
    queues: list[QueueShare] = []
    due: int | None = None
    bare: tuple[str, int] | None = None
    has_rules: bool = False
    has_sorted_some: bool = False
    has_unsorted: bool = False
    default_is_empty: bool = False
    rated: list[int] = []
    expiring: list[tuple[int, int]] = []
    runs: list[tuple[str, int]] = []
    answers: list[StepAnswer] = []


class Profile(Struct):
    """What a worker tells the fleet about itself. Types are encoded, and each Rule is JSON."""

    host: str
    pid: int
    started: int
    lease: int
    queues: list[str]
    weights: list[int]
    types: list[str]
    concurrency: dict[str, int]
    schedules: list[str]
    rules: dict[str, str] = {}
    retries: dict[str, int] = {}
    signatures: dict[str, str] = {}


class Held(Message):
    """One that `is_over` is only a limit's slot, which its worker keeps until the run stops."""

    id: str
    token: str
    cancel: bool = False
    is_recalled: bool = False
    is_over: bool = False
    keeps_turn: bool = False


class Recovered(Message):
    worker: str
    tasks: int


class HeartbeatReply(Message):
    now: int
    needs_migration: bool = False
    needs_profile: bool = False
    has_more: bool = False
    has_cleared_lists: bool = False
    trimmed_failures: int = 0
    undeclared: list[str] = []
    silences: dict[str, float] = {}
    held: list[Held] = []
    recovered: Recovered | None = None
    next_tick: int | None = None


def without_none(**fields: Any) -> dict[str, Any]:
    """A script's input. Lua would take a null for true."""
    return {name: value for name, value in fields.items() if value is not None}
