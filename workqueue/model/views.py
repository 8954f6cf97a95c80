"""What WorkQueue tells about tasks, queues, workers, schedules and limits."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from workqueue.model.options import KEPT_OPTIONS, HasOptions
from workqueue.model.task import State


class View(BaseModel):
    """A time may be given in epoch milliseconds. A field with a default is still always shown."""

    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)


class _HasError(View):
    error: str | None = None
    error_type: str | None = Field(None, description="The exception's class, with its module.")

    @property
    def headline(self) -> str:
        """The error with its class before it, unless its own words begin with that."""
        kind = (self.error_type or "").rpartition(".")[2]
        error = (self.error or "").partition("\n\nTraceback")[0]  # of another task that failed
        return error if error.startswith(kind) else f"{kind}: {error}"


class AttemptInfo(_HasError):
    number: int
    state: Literal["active", "completed", "failed", "canceled", "lost"] = Field(
        description="It is lost if its worker is gone, until another worker has noticed."
    )
    worker: str
    started_at: datetime
    ended_at: datetime | None = None
    traceback: str | None = None
    runs_on: bool = Field(False, description="It was told to stop, but its handler still runs.")
    finished_at: datetime | None = Field(
        None, description="When a handler that was told to stop returned all the same."
    )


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
    retries_known: bool = Field(description="False if that is up to a handler no worker has had.")
    depends_on: list[str] = []
    dependents: list[str] = Field([], description="Up to 100 tasks that still wait for this one.")
    mapped_by: str | None = Field(None, description="The task whose map made this one.")
    schedule: str | None = Field(description="The schedule that made it.")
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
    running_on: list[RunningTask] = Field(description="Timed out or canceled, but yet to return.")


class DeadWorker(View):
    id: str
    host: str
    pid: int
    seen_at: datetime
    tasks: int = Field(description="How many it held.")
    is_recovered: bool = Field(False, description="Whether a worker has taken them back.")


class Workers(View):
    workers: list[WorkerInfo] = Field(description="The live ones.")
    dead: list[DeadWorker] = Field(description="Those that died lately, the latest first.")


class FailureGroup(_HasError):
    id: str
    type: str
    error: str = Field("", description="The latest task's error.")
    raised_at: str | None = Field(None, description="The file, line and function that raised it.")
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
    has_worker: bool = Field(description="Whether a live worker would fire it.")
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


class ScheduleRun(View):
    task_id: str
    outcome: Literal["enqueued", "just_enqueued", "overlap", "duplicate"]


class ValueUsage(View):
    value: str
    waiting: int
    running: int


class ValueLimit(View):
    value: str
    rate_limit: str | None = None
    max_running: int | None = None


class LimitInfo(View):
    name: str
    source: Literal["api", "code"]
    types: list[str] = Field(description="The types that share it.")
    has_worker: bool = Field(False, description="Whether a live worker runs any of them.")
    rate_limit: str | None = None
    max_running: int | None = None
    key: str | None = None
    ordered: bool = False
    paused_until: datetime | None = Field(None, description="If it, or any value of it, is paused.")
    values: list[ValueLimit] = Field([], description="The key's values with figures of their own.")
    running: int = Field(0, description="The attempts under way that count towards it.")
    held: int = Field(0, description="The pending tasks that it would not let start now.")
    busiest: list[ValueUsage] = Field([], description="The values with the most tasks waiting.")

    def figures_for(self, value: str | None) -> ValueLimit | None:
        return next((each for each in self.values if each.value == value), None)


class Spread(View):
    median: float
    p95: float


class Timings(View):
    """Of the attempts that ended in a span of time. Times are in seconds."""

    since: datetime
    attempts: int
    failed: int
    rate: float = Field(description="Attempts a second.")
    failure_share: float
    wait: Spread | None = Field(description="From ready to claimed.")
    run: Spread | None = Field(description="In the handler.")


class TypeTimings(Timings):
    type: str
    series: list[Timings] = Field(description="The span in equal parts, if they were asked for.")
