"""What WorkQueue tells about tasks, queues, workers, schedules and limits."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from workqueue.model.options import KEPT_OPTIONS, HasOptions
from workqueue.model.task import State


class View(BaseModel):
    """A time may be given in epoch milliseconds. A field with a default is still always shown."""

    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)


class AttemptInfo(View):
    number: int
    worker: str
    started_at: datetime
    ended_at: datetime | None = None
    error: str | None = None
    error_type: str | None = Field(None, description="The exception's class, with its module.")
    traceback: str | None = None


class Progress(View):
    fraction: float
    message: str | None = None


StepKind = Literal["step", "sleep", "receive", "map"]


class Children(View):
    total: int
    ended: int
    failed: int = Field(description="Those that ended without completing.")


class StepInfo(View):
    name: str
    kind: StepKind
    state: Literal["waiting", "completed", "timed_out", "failed", "abandoned"]
    started_at: datetime
    due_at: datetime | None = Field(description="When a sleep ends, or a receive times out.")
    ended_at: datetime | None
    children: Children | None = Field(description="A map's.")


class _TaskFields(View):
    id: str
    type: str
    queue: str
    state: State
    payload: dict[str, Any]
    metadata: dict[str, Any]
    retries: int = Field(0, description="Retries left.")
    depends_on: list[str] = []
    dependents: list[str] = Field([], description="Up to 100 tasks that still wait for this one.")
    mapped_by: str | None = Field(None, description="The task whose map made this one.")
    created_at: datetime
    run_at: datetime | None = Field(None, description="When a delayed task or retry is due.")
    expires_at: datetime | None = Field(None, description="When it will no longer start.")
    started_at: datetime | None = None
    ended_at: datetime | None = None
    waiting_for: str | None = Field(None, description="Why the task is not running.")
    cancel_requested: bool = False
    attempts: list[AttemptInfo] = Field(description="The latest few, oldest first.")
    steps: list[StepInfo] = Field(description="Oldest first. A list of tasks has the latest few.")
    progress: Progress | None = None
    logs: list[str] = Field(description="Its last log lines, where workers keep them.")
    result: Any
    error: str | None = None


_KEPT: dict[str, Any] = {name: option.plain_type | None for name, option in KEPT_OPTIONS.items()}
_KeptOptions = create_model("KeptOptions", __base__=View, **_KEPT)


class TaskInfo(_KeptOptions, _TaskFields, HasOptions):
    """A task as it is now."""


class TaskPage(View):
    tasks: list[TaskInfo]
    next: str | None = Field(description="The cursor for the next page; null at the end.")
    scanned: int = Field(description="How many tasks this page looked at.")


class QueueStats(View):
    name: str
    scheduled: int
    blocked: int
    pending: int
    held_back: int = Field(description="The pending tasks that a limit or a pause holds back.")
    ready: int = Field(description="The other pending tasks, which only need a worker.")
    active: int
    retry: int
    completed: int
    failed: int
    canceled: int
    paused: bool
    oldest_age: float | None = Field(description="Seconds that the oldest pending task has waited.")
    total_done: int = Field(description="Tasks ever completed, kept or not.")
    total_failed: int = Field(description="Tasks that ever failed for good, kept or not.")
    total_expired: int = Field(description="Tasks that were ever canceled by `expires`.")


class HistoryStats(View):
    completed_bytes: int = Field(description="Completed and canceled tasks, against their budget.")
    failed_bytes: int = Field(description="Failed tasks, and the results kept for their retries.")
    unread_bytes: int = Field(description="Completed tasks whose result nobody has read yet.")
    needed_bytes: int = Field(description="What is kept beyond the budgets for live dependents.")
    trimmed_completed: int = Field(
        description="Completed and canceled tasks ever trimmed for room."
    )
    trimmed_failed: int = Field(description="Failed tasks ever trimmed for room.")


class RunningTask(View):
    id: str
    type: str
    queue: str
    started_at: datetime


class WorkerInfo(View):
    id: str
    host: str
    pid: int
    queues: dict[str, int] = Field(description="Each queue's weight.")
    types: list[str] = Field(description="The types that it registers.")
    fallback: bool = Field(description="Whether it has a process_task for all other types.")
    concurrency: dict[str, int] = Field(description="The size of each of its pools.")
    started_at: datetime
    seen_at: datetime
    stopping: bool
    running: list[RunningTask]


class FailureGroup(View):
    id: str
    type: str
    error: str = Field(description="The latest task's error.")
    count: int
    first_seen: datetime
    last_seen: datetime
    latest_id: str


class FailureGroups(View):
    groups: list[FailureGroup] = Field(description="The largest first.")
    total: int


class ActivityMinute(View):
    at: datetime
    completed: int
    failed: int
    depth: int | None = Field(description="The most tasks seen pending; null if nobody looked.")


class ScheduleInfo(View):
    name: str
    source: Literal["api", "code"]
    cron: str | None = None
    every: float | None = None
    tz: str
    overlap: bool
    task: dict[str, Any]
    next_run: datetime
    last_run: datetime | None = None
    last_task_id: str | None = None
    skips: int = 0
    last_skip: datetime | None = None


class ValueLimit(View):
    value: str
    rate_limit: str | None = None
    max_running: int | None = None


class LimitInfo(View):
    name: str
    source: Literal["api", "code"]
    types: list[str] = Field(description="The types that share it.")
    rate_limit: str | None = None
    max_running: int | None = None
    key: str | None = None
    ordered: bool = False
    paused_until: datetime | None = Field(None, description="If it, or any value of it, is paused.")
    values: list[ValueLimit] = Field([], description="The key's values with figures of their own.")
