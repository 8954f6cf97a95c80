"""arq's pool: a Redis client as before, whose jobs are WorkQueue's tasks."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, NoReturn
from uuid import uuid4

import arq
from arq.connections import ArqRedis, RedisSettings
from arq.jobs import JobDef
from arq.utils import to_ms

from workqueue import Conflict, InvalidInput, TaskNotFound, WorkQueue
from workqueue.contrib.arq.connections import url_of_settings
from workqueue.contrib.arq.envelope import (
    ARQ_QUEUE,
    POSITIONAL,
    Envelope,
    epoch_ms,
    queue_for,
    task_id_for,
)
from workqueue.contrib.arq.jobs import Job, is_forgotten, job_def
from workqueue.errors import SetupError

Duration = float | timedelta | None

_ENDED = ("completed", "failed", "canceled")
_LIVE = ("active", "pending", "retry", "scheduled")


def _refuse_unless_json(function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """arq pickles arguments, so its functions expect each to arrive as it was given."""
    for name, value in (*enumerate(args, 1), *kwargs.items()):
        with suppress(TypeError, ValueError, RecursionError):
            if json.loads(json.dumps(value)) == value:
                continue
        raise InvalidInput(
            f"{function}: argument {name}, of the type {type(value).__name__}, would not arrive "
            "as it is: send only text, numbers, None, lists, and dicts with text keys"
        )


class Pool(ArqRedis):
    """Jobs expire only if they, or `expires_extra_ms`, say so."""

    def __init__(
        self, wq: WorkQueue, connections: Any, queue_name: str, expires_extra_ms: int | None
    ) -> None:
        super().__init__(connections, default_queue_name=queue_name)
        self.wq = wq
        self.auto_close_connection_pool = True
        self._expires_extra_ms = expires_extra_ms

    async def enqueue_job(  # type: ignore[override]
        self,
        function: str,
        *args: Any,
        _job_id: str | None = None,
        _queue_name: str | None = None,
        _defer_until: datetime | None = None,
        _defer_by: Duration = None,
        _expires: Duration = None,
        _job_try: int | None = None,
        **kwargs: Any,
    ) -> Job | None:
        """None if a job has that id already."""
        if _defer_until and _defer_by:
            raise InvalidInput("give _defer_until or _defer_by, not both")
        _refuse_unless_json(function, args, kwargs)
        now = epoch_ms()
        due = epoch_ms(_defer_until) if _defer_until else now + (to_ms(_defer_by) or 0)
        expires = now + to_ms(_expires) if _expires else None
        if expires is None and self._expires_extra_ms is not None:
            expires = due + self._expires_extra_ms
        envelope = Envelope(_job_id or None, _job_try or 1, due if due != now else None, expires)
        task = {
            "type": function,
            "payload": {POSITIONAL: args, **kwargs} if args else kwargs,
            "queue": queue_for(_queue_name or self.default_queue_name),
            "delay": max(due - now, 0) / 1000,
            "metadata": envelope.as_metadata(),
        }
        task_id = await asyncio.to_thread(self._enqueue, task, _job_id)
        return Job(_job_id or task_id, self) if task_id else None

    async def enqueue_first(self, function: str, job_id: str) -> None:
        """Unlike enqueue_job(), it does not take the place of a job that has ended."""
        task = {
            "type": function,
            "queue": queue_for(self.default_queue_name),
            "metadata": Envelope(job_id).as_metadata(),
        }
        with suppress(Conflict):
            await self.wq.aenqueue_many([{**task, "id": task_id_for(job_id)}])

    async def queued_jobs(self, *, queue_name: str | None = None) -> list[JobDef]:
        queue = queue_for(queue_name or self.default_queue_name)
        jobs = await asyncio.to_thread(list, self._jobs(_LIVE, queue))
        return sorted(jobs, key=attrgetter("score"))

    async def all_job_results(self) -> list[Any]:
        jobs = await asyncio.to_thread(list, self._jobs(_ENDED, None))
        return sorted(jobs, key=attrgetter("enqueue_time"))

    def _jobs(self, states: tuple[str, ...], queue: str | None) -> Iterator[JobDef]:
        for state in states:
            yield from map(job_def, self.wq.admin.iter_tasks(state=state, queue=queue))

    def _enqueue(self, task: dict[str, Any], job_id: str | None) -> str | None:
        if job_id:
            # Two calls then never look alike, so the second is a conflict and not a resend.
            task["id"], task["metadata"]["call"] = task_id_for(job_id), uuid4().hex
            with suppress(TaskNotFound):
                if not is_forgotten(earlier := self.wq.admin.get(task["id"])):
                    return None
                self.wq.admin.apply_to_ids("delete", [earlier.id], earlier.state)
        try:
            return self.wq.enqueue_many([task])[0].id
        except Conflict:
            if not job_id:
                raise
            return None


def _refuse_own_commands(**_: Any) -> NoReturn:
    raise SetupError("the pool's own Redis commands need redis_settings with this REDIS_URL")


async def connections_for(wq: WorkQueue, settings: RedisSettings | None) -> Any:
    """For the pool's own Redis commands, which go to the server that holds the tasks."""
    if settings:
        return (await arq.create_pool(settings)).connection_pool
    scheme, _, rest = wq.settings.redis_url.get_secret_value().rpartition("://")
    scheme, tls = scheme.lower().replace("valkey", "redis") or "redis", dict[str, Any]()
    if "+" in scheme:
        connections: Any = ArqRedis().connection_pool
        connections.connection_class = _refuse_own_commands
        return connections
    if scheme == "rediss":
        tls["ssl_ca_certs"] = wq.settings.redis_ca_file
        tls["ssl_cert_reqs"] = "required" if wq.settings.redis_tls_verify else "none"
    return ArqRedis.from_url(f"{scheme}://{rest}", **tls).connection_pool


async def create_pool(
    settings: RedisSettings | None = None,
    *,
    default_queue_name: str = ARQ_QUEUE,
    expires_extra_ms: int | None = None,
    job_serializer: object = None,
    job_deserializer: object = None,
) -> Pool:
    """Without `settings` it uses REDIS_URL."""
    if job_serializer or job_deserializer:
        raise SetupError("a serializer is not supported, since tasks are always JSON; remove it")
    wq = WorkQueue(url_of_settings(settings) if settings else None)
    return Pool(wq, await connections_for(wq, settings), default_queue_name, expires_extra_ms)
