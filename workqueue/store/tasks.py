"""Reading and managing tasks."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw
from msgspec.json import decode

from workqueue.model.task import DEFAULT_QUEUE
from workqueue.model.views import ActivityMinute, FailureGroup, FailureGroups, QueueStats, TaskInfo
from workqueue.store.protocol import (
    Message,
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


class Scan(Message):
    scanned: int
    bytes: int
    ids: list[str] = []
    cursor: str | None = None


class _Described(Message):
    reached: int
    tasks: list[TaskRecord] = []


def _needles(text: str) -> list[str]:
    """The ways that stored JSON may spell the text. Lua can fold the case of ASCII only."""
    cases = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
    escaped = {msgspec.json.encode(case).decode()[1:-1] for case in cases}
    spellings = cases | escaped | {case.replace("/", "\\/") for case in escaped}
    return list({spelling.encode().lower().decode() for spelling in spellings})


class TaskStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def describe(self, ids: Sequence[str], *, links: int) -> list[TaskInfo]:
        """The tasks that exist among `ids`, naming up to `links` parents of each."""
        tasks: list[TaskInfo] = []
        while ids:
            fields, blobs = self._client.run(
                "describe", {"ids": ids[:IDS_PER_STEP], "links": links}
            )
            reply = decode(fields, type=_Described)
            tasks += describe_tasks(reply.tasks, blobs)
            ids = ids[reply.reached :]
        return tasks

    def existing(self, ids: Sequence[str]) -> set[str]:
        steps = (ids[at : at + IDS_PER_STEP] for at in range(0, len(ids), IDS_PER_STEP))
        return {task.id for step in steps for task in self.describe(step, links=0)}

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
