"""Creating, reading and managing tasks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.json import decode

from workqueue.errors import Conflict, InvalidInput, NotReplicated, RedisUnavailable
from workqueue.model.task import DEFAULT_QUEUE, MAX_PARENTS
from workqueue.model.views import ActivityMinute, FailureGroup, FailureGroups, QueueStats, TaskInfo
from workqueue.store.new_tasks import in_steps, parents_first
from workqueue.store.protocol import (
    Message,
    NewTask,
    Refusal,
    TaskRecord,
    decode_type,
    encode_type,
    without_none,
)
from workqueue.store.redis.client import Client
from workqueue.store.task_info import decode_failed_attempts, describe_tasks, moment

Action = Literal["cancel", "retry", "delete"]
IDS_PER_STEP = 500
MINUTE_MS = 60_000


class Enqueued(NamedTuple):
    ids: list[str]
    created: int
    first: TaskInfo | None = None


class Scan(Message):
    scanned: int
    bytes: int
    ids: list[str] = []
    cursor: str | None = None


class _Run(Message):
    queue: str
    type: str
    count: int
    retries: str | None = None


class _Existing(Message):
    index: int
    id: str


class _Tasks(Message):
    refusal: Refusal | None = None
    existing: list[_Existing] = []
    is_unusual: bool = False
    has_more: bool = False
    reached: int = 0
    tasks: list[TaskRecord] = []


_decode_tasks = msgspec.json.Decoder(_Tasks).decode


def _plain_runs(tasks: Sequence[NewTask]) -> list[_Run] | None:
    """None if any of the tasks has an option."""
    runs: list[_Run] = []
    run = _Run("", "", 0)
    for draft, _ in tasks:
        if draft.delay or draft.run_at or draft.fingerprint or draft.unique or draft.depends_on:
            return None
        if draft.type != run.type or draft.queue != run.queue or draft.retries != run.retries:
            runs.append(run := _Run(draft.queue, draft.type, 0, draft.retries))
        run.count += 1
    return runs


def refusal_error(refusal: Refusal, task_id: str, place: str = "") -> Exception:
    if refusal.cause == "conflict":
        return Conflict(f"{place}a task with the id {task_id!r} exists, with other content")
    if refusal.cause == "unknown_parent":
        return InvalidInput(
            f"{place}depends_on names {refusal.parent!r}, which is unknown or no longer kept"
        )
    return Conflict("there are 1,000 queues in use, which is the limit")


def _needles(text: str) -> list[str]:
    """The ways that stored JSON may spell the text. Lua can fold the case of ASCII only."""
    cases = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
    escaped = {msgspec.json.encode(case).decode()[1:-1] for case in cases}
    spellings = cases | escaped | {case.replace("/", "\\/") for case in escaped}
    return list({spelling.encode().lower().decode() for spelling in spellings})


class TaskStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def enqueue_one(self, task: NewTask, *, describe: bool = False) -> Enqueued:
        return self._enqueue((task,), None, describe)

    def enqueue(self, tasks: Sequence[NewTask], *, atomic: bool) -> Enqueued:
        """Unless `atomic`, a long list is stored in several steps, each all or nothing."""
        order: Sequence[int] = range(len(tasks))
        if any(draft.depends_on for draft, _ in tasks):
            order = parents_first(tasks)
            tasks = [tasks[position] for position in order]
        ids, done, created = [""] * len(tasks), 0, 0
        for step in in_steps(tasks, atomic=atomic) if tasks else ():
            positions = order[done : done + len(step)]
            try:
                enqueued = self._enqueue(step, positions, describe=False)
            except RedisUnavailable as error:
                error.ids = [*(draft.id for draft, _ in tasks[:done]), *error.ids]
                raise
            for position, task_id in zip(positions, enqueued.ids, strict=True):
                ids[position] = task_id
            done, created = done + len(step), created + enqueued.created
        return Enqueued(ids, created)

    def _enqueue(
        self, tasks: Sequence[NewTask], positions: Sequence[int] | None, describe: bool
    ) -> Enqueued:
        ids = [draft.id for draft, _ in tasks]
        runs = None if describe else _plain_runs(tasks)
        if runs:
            pairs = [part for draft, body in tasks for part in (draft.id, body)]
            if not self._send("enqueue_plain", {"runs": runs}, pairs, ids)[0].is_unusual:
                return Enqueued(ids, len(ids))
        drafts, bodies = zip(*tasks, strict=True)
        request = without_none(
            new_tasks=drafts,
            has_parents=any(draft.depends_on for draft in drafts),
            describe=MAX_PARENTS if describe else None,
        )
        reply, blobs = self._send("enqueue", request, bodies, ids)
        if reply.refusal:
            index = reply.refusal.index
            place = f"tasks[{positions[index]}]: " if positions else ""
            raise refusal_error(reply.refusal, ids[index], place)
        if reply.has_more:
            # The tasks are safe already, and any worker would finish this.
            with suppress(RedisUnavailable):
                self._client.repeat("resolve")
        created = len(ids)
        for existing in reply.existing:
            # An id that was made here is found again only by a resend.
            if drafts[existing.index].fingerprint or existing.id != ids[existing.index]:
                created -= 1
            ids[existing.index] = existing.id
        return Enqueued(ids, created, describe_tasks(reply.tasks, blobs)[0] if describe else None)

    def _send(
        self, script: str, request: object, bodies: Sequence[bytes | str], ids: list[str]
    ) -> tuple[_Tasks, list[bytes]]:
        try:
            fields, blobs = self._client.run(script, request, bodies, replicate=True)
        except RedisUnavailable as error:
            if error.may_have_run or isinstance(error, NotReplicated):
                subject = f"task {ids[0]}" if len(ids) == 1 else "the tasks"
                error.args, error.ids = (f"{error}; {subject} may exist all the same",), ids
            raise
        return _decode_tasks(fields), blobs

    def describe(self, ids: Sequence[str], *, links: int) -> list[TaskInfo]:
        """The tasks that exist among `ids`, naming up to `links` parents of each."""
        tasks: list[TaskInfo] = []
        while ids:
            fields, blobs = self._client.run(
                "describe", {"ids": ids[:IDS_PER_STEP], "links": links}
            )
            reply = _decode_tasks(fields)
            tasks += describe_tasks(reply.tasks, blobs)
            ids = ids[reply.reached :]
        return tasks

    def scan(
        self, section: str, *, task_type: str | None, text: str | None, **request: Any
    ) -> Scan:
        """One step of lua/scan.lua, which names the other inputs."""
        request["needles"] = _needles(text) if text else None
        encoded = None if task_type is None else encode_type(task_type)
        fields, _ = self._client.run("scan", without_none(section=section, type=encoded, **request))
        return decode(fields, type=Scan)

    def act(self, action: Action, ids: Sequence[str], only_state: str | None = None) -> list[str]:
        """Returns the script's answer for each id."""
        answers: list[str] = []
        while len(answers) < len(ids):
            step = ids[len(answers) : len(answers) + IDS_PER_STEP]
            reply = self._client.ask(
                "act", resend=False, action=action, ids=step, only_state=only_state
            )
            if reply["has_more"]:
                self._client.repeat("resolve")
            answers += self._after_linking(step, reply["answers"])
            for queue in reply.get("untidy", ()):
                self._client.repeat("tidy", queue=queue)
        return answers

    def _after_linking(self, ids: Sequence[str], answers: list[str]) -> list[str]:
        """A retried task whose parent is canceled or gone has been canceled again: `orphaned`."""
        linking = {ids[at]: at for at, answer in enumerate(answers) if answer == "linking"}
        answers = ["done" if answer == "linking" else answer for answer in answers]
        for task in self.describe(list(linking), links=0):
            if task.state == "canceled":
                answers[linking[task.id]] = "orphaned"
        return answers

    def parent_results(self, task_id: str, count: int) -> list[Raw]:
        results: list[Raw] = []
        while len(results) < count:
            _, step = self._client.run("parent_results", {"id": task_id, "skip": len(results)})
            if not step:
                break
            results += map(Raw, step)
        return results

    def set_paused(self, queue: str, paused: bool) -> None:
        self._client.ask("pause", queue=queue, paused=paused)

    def queue_stats(self, always: Sequence[str], *, with_ages: bool) -> list[QueueStats]:
        reply = self._client.ask("stats", queues=always, with_ages=with_ages)
        return [QueueStats(**queue) for queue in reply.get("queues", ())]

    def queues_with_pending(self) -> list[str]:
        queues = self.queue_stats([DEFAULT_QUEUE], with_ages=False)
        return sorted(queue.name for queue in queues if queue.pending)

    def failure_groups(self, limit: int) -> FailureGroups:
        reply = self._client.ask("failure_groups", limit=limit)
        groups = [
            FailureGroup(
                id=group["id"],
                type=decode_type(group["type"]),
                error="".join(
                    last.error for last in decode_failed_attempts(group["attempts"])[-1:]
                ),
                count=group["count"],
                first_seen=moment(group["first"]),
                last_seen=moment(group["last"]),
                latest_id=group["latest"],
            )
            for group in reply.get("groups", ())
        ]
        return FailureGroups(groups=groups, total=reply["total"])

    def activity(self, minutes: int) -> list[ActivityMinute]:
        """Samples the depth, and returns the last `minutes` minutes, oldest first."""
        fields, pairs = self._client.run("activity", {"read": minutes > 0})
        figures = dict(zip(pairs[::2], map(int, pairs[1::2]), strict=True))
        latest = decode(fields)["now"] // MINUTE_MS
        return [
            ActivityMinute(
                at=moment(minute * MINUTE_MS),
                completed=figures.get(b"%d completed" % minute, 0),
                failed=figures.get(b"%d failed" % minute, 0),
                depth=figures.get(b"%d depth" % minute),
            )
            for minute in range(latest - minutes + 1, latest + 1)
        ]

    def now(self) -> int:
        """Redis's clock. It also shows that Redis answers, and that its data can be read."""
        return int(self._client.ask("now")["now"])

    def skip_time(self, queues: Sequence[str]) -> bool:
        return bool(self._client.ask("skip_time", queues=queues)["skipped"])
