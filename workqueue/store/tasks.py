"""Reading and managing tasks."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from typing import Any

import msgspec

from workqueue.errors import RedisUnavailable
from workqueue.model.task import DEFAULT_QUEUE
from workqueue.model.views import (
    ActivityMinute,
    FailureGroup,
    FailureGroups,
    HistoryStats,
    QueueStats,
    TaskInfo,
)
from workqueue.store.protocol import IDS_PER_STEP, Action, Scan, decode_type, encode_type
from workqueue.store.redis.client import Client
from workqueue.store.task_info import describe_tasks, failed_attempts

_MINUTE_MS = 60_000


def _needles(text: str) -> list[str]:
    """The ways that stored JSON may spell the text. Lua can fold the case of ASCII only."""
    cases = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
    escaped = {msgspec.json.encode(case).decode()[1:-1] for case in cases}
    spellings = cases | escaped | {case.replace("/", "\\/") for case in escaped}
    return list({spelling.encode().lower().decode() for spelling in spellings})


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

    def scan(self, task_type: str | None, text: str | None, **request: Any) -> Scan:
        """One step of lua/scan.lua, which names the other inputs."""
        request["type"] = None if task_type is None else encode_type(task_type)
        request["needles"] = _needles(text) if text else None
        return msgspec.convert(self._client.ask("scan", **request), Scan)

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

    def levels_with_pending(self) -> list[str]:
        return list(self._client.ask("stats", queues=[DEFAULT_QUEUE]).get("levels", ()))

    def failure_groups(self, limit: int) -> FailureGroups:
        reply = self._client.ask("failure_groups", limit=limit)
        groups = []
        for group, attempts in zip(reply.get("groups", ()), reply["blobs"], strict=True):
            error = "".join(last.error or "" for last in failed_attempts(attempts)[-1:])
            groups.append(FailureGroup(**group | {"type": decode_type(group["type"])}, error=error))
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
