"""Reading and managing tasks."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

import msgspec

from workqueue.errors import RedisUnavailable
from workqueue.model.views import (
    ActivityMinute,
    FailureGroup,
    FailureGroups,
    HistoryStats,
    QueueStats,
    TaskInfo,
)
from workqueue.store.new_tasks import new_id
from workqueue.store.protocol import IDS_PER_STEP, Action, decode_type
from workqueue.store.redis.client import Client
from workqueue.store.task_info import describe_tasks, failed_attempts

_MINUTE_MS = 60_000
_FRAME = re.compile(r'^[ |]+File "(?:.*[/\\])?(.*)", line (\d+), in (.*)', re.MULTILINE)


class TaskStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def describe(self, ids: Sequence[str], *, links: int, is_read: bool = False) -> list[TaskInfo]:
        """The tasks that exist among `ids`, naming up to `links` parents of each.

        `is_read` says that a caller is to get their results, which then need not be kept for one.
        """
        tasks: list[TaskInfo] = []
        while ids:
            reply = self._client.ask("describe", ids=ids[:IDS_PER_STEP], links=links)
            tasks += describe_tasks(reply.get("tasks", ()), reply["blobs"])
            ids = ids[reply["reached"] :]
            if is_read:
                self.mark_read(
                    [view["id"] for view in reply.get("tasks", ()) if "is_unread" in view]
                )
        return tasks

    def mark_read(self, ids: Sequence[str]) -> None:
        # A Redis that takes no writes only keeps them a little longer.
        with suppress(RedisUnavailable):
            for step in batched(ids, IDS_PER_STEP, strict=False):
                self._client.ask("mark_read", resend=False, ids=step)

    def cancel_cleared(self) -> tuple[int, bool]:
        """A step of lua/cancel_cleared.lua: how many it canceled, and whether it has more."""
        reply = self._client.ask("cancel_cleared", resend=False)
        return reply["canceled"], reply["has_more"]

    def history_stats(self) -> HistoryStats:
        return HistoryStats(**self._client.ask("history_stats"))

    def existing(self, ids: Sequence[str]) -> set[str]:
        steps = batched(ids, IDS_PER_STEP, strict=False)
        return {task.id for step in steps for task in self.describe(step, links=0)}

    def act(
        self, action: Action, ids: Sequence[str], states: Sequence[str] | None = None, **more: Any
    ) -> list[str]:
        """Returns lua/act.lua's answer for each id. That names the other inputs."""
        answers: list[str] = []
        while len(answers) < len(ids):
            step = ids[len(answers) : len(answers) + IDS_PER_STEP]
            reply = self._client.ask(
                "act", resend=False, action=action, ids=step, states=states, **more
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

    def keep_selection(self, selection: bytes) -> str:
        self._client.ask("selection", selection, token=(token := new_id()))
        return token

    def take_selection(self, token: str) -> bytes:
        """Empty unless it is still kept."""
        return b"".join(self._client.ask("selection", resend=False, token=token)["blobs"])

    def parent_results(self, task_id: str, count: int) -> list[msgspec.Raw]:
        results: list[msgspec.Raw] = []
        while len(results) < count:
            step = self._client.ask("parent_results", id=task_id, skip=len(results))["blobs"]
            if not step:
                break
            results += map(msgspec.Raw, step)
        return results

    def set_paused(self, queue: str, paused: bool) -> None:
        self._client.ask("pause", queue=queue, paused=paused)

    def queue_stats(self, always: Sequence[str], *, with_ages: bool) -> list[QueueStats]:
        reply = self._client.ask("stats", queues=always, with_ages=with_ages)
        return [QueueStats(**queue) for queue in reply.get("queues", ())]

    def failure_groups(self, limit: int) -> FailureGroups:
        reply = self._client.ask("failure_groups", limit=limit)
        groups = []
        for group, attempts in zip(reply.get("groups", ()), reply["blobs"], strict=True):
            group["type"] = decode_type(group["type"])
            for last in failed_attempts(attempts)[-1:]:
                places = _FRAME.findall(last.traceback or "")
                group |= {"error": last.error, "error_type": last.error_type}
                group["raised_at"] = "{}:{} in {}".format(*places[-1]) if places else None
            groups.append(FailureGroup(**group))
        return FailureGroups(groups=groups, total=reply["total"])

    def activity(self, minutes: int) -> list[ActivityMinute]:
        """Samples the depth, and returns the last `minutes` minutes, oldest first."""
        reply = self._client.ask("activity", read=minutes > 0)
        pairs, latest = reply["blobs"], reply["now"] // _MINUTE_MS
        figures = dict(zip(pairs[::2], map(int, pairs[1::2]), strict=True))
        return [
            ActivityMinute(
                at=minute * _MINUTE_MS,
                completed=figures.get(b"%d completed" % minute, 0),
                failed=figures.get(b"%d failed" % minute, 0),
                depth=figures.get(b"%d depth" % minute),
            )
            for minute in range(latest - minutes + 1, latest + 1)
        ]

    def now(self) -> int:
        """Redis's clock. It also shows that Redis answers, and that its data can be read."""
        return int(self._client.ask("now")["now"])

    def skip_time(self, queues: Sequence[str] = (), by_ms: int | None = None) -> bool:
        return bool(self._client.ask("skip_time", queues=queues, by=by_ms)["skipped"])
