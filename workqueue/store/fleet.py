"""What workers say to Redis."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any, NamedTuple

import msgspec
from msgspec.json import decode

from workqueue.model.views import RunningTask, WorkerInfo
from workqueue.settings import Settings
from workqueue.store.new_tasks import NewTask
from workqueue.store.protocol import (
    ANY_TYPE,
    LAST_CHANCE,
    Completion,
    Entry,
    FetchReply,
    FetchRequest,
    HeartbeatReply,
    Profile,
    Refusal,
    Report,
    decode_type,
)
from workqueue.store.redis.client import Client
from workqueue.store.task_info import moment

# An idle worker looks for itself this often, for the bare entries that peek.py does not see.
IDLE_SECONDS = 0.5
_HISTORY_SHARE_OF_MAXMEMORY = 5
# Trimming history by one task costs about as much as by fifty.
_TRIM_PAUSE = 0.01

_decode_fetch_reply = msgspec.json.Decoder(FetchReply).decode
decode_entry = msgspec.json.Decoder(Entry).decode


class LiveWorker(NamedTuple):
    info: WorkerInfo
    profile: Profile


class FleetStore:
    def __init__(self, client: Client) -> None:
        self._client = client

    def session(self, worker: str, profile: Profile, settings: Settings) -> Session:
        return Session(self._client, worker, profile, settings)

    def live_workers(self) -> list[LiveWorker]:
        workers = self._client.ask("workers").get("workers", ())
        return sorted(map(_live_worker, workers), key=lambda worker: worker.info.id)

    def bare_entries(self, queue: str) -> list[bytes]:
        return self._client.run("read_bare", {"queue": queue})[1]

    def adopt(self, queue: str, entries: list[bytes], tasks: list[NewTask]) -> list[Refusal]:
        blobs = [
            blob for pair in zip(entries, (t.body for t in tasks), strict=True) for blob in pair
        ]
        request = {"queue": queue, "new_tasks": [task.header() for task in tasks]}
        reply = decode(self._client.run("adopt", request, blobs, resend=False)[0])
        return msgspec.convert(reply.get("refusals", []), list[Refusal])


def _live_worker(worker: dict[str, Any]) -> LiveWorker:
    profile = decode(worker["profile"], type=Profile)
    running = [
        RunningTask(
            id=task["id"],
            type=decode_type(task["type"]),
            queue=task["queue"],
            started_at=moment(task["started"]),
        )
        for task in worker.get("running", ())
    ]
    info = WorkerInfo(
        id=worker["id"],
        host=profile.host,
        pid=profile.pid,
        queues=dict(zip(profile.queues, profile.weights, strict=True)),
        types=[decode_type(encoded) for encoded in profile.types if encoded != ANY_TYPE],
        fallback=ANY_TYPE in profile.types,
        concurrency=profile.concurrency,
        started_at=moment(profile.started),
        seen_at=moment(worker["seen"]),
        stopping=worker["stopping"],
        running=sorted(running, key=lambda task: task.started_at),
    )
    return LiveWorker(info, profile)


class Session:
    """One worker's side of the conversation."""

    def __init__(self, client: Client, worker: str, profile: Profile, settings: Settings) -> None:
        self._client = client
        self._worker = worker
        self.profile = profile
        self._settings = settings
        wakeup_lists = (f"{client.prefix}bell:{name}" for name in (f"@{worker}", *profile.queues))
        self._blpop = ("BLPOP", *wakeup_lists, IDLE_SECONDS)
        self._trim_at = 0.0

    def _retention(self) -> dict[str, dict[str, float]]:
        settings = self._settings
        share = self._client.server_info.maxmemory // _HISTORY_SHARE_OF_MAXMEMORY or float("inf")
        return {
            state: {"age": round(seconds * 1000), "bytes": min(int(budget), share)}
            for state, seconds, budget in (
                ("completed", settings.keep_completed, settings.completed_bytes),
                ("failed", settings.keep_failed, settings.failed_bytes),
            )
        }

    def ack_and_fetch(
        self,
        reports: Sequence[Report],
        completions: Sequence[Completion],
        fetch: FetchRequest | None,
        *,
        wake: bool = False,
        stopping: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[FetchReply, list[bytes]]:
        """One round trip. `wake` ends this worker's wait_and_fetch; `stopping` bars its fetches."""
        given = {
            "reports": reports,
            "completions": completions,
            "fetch": fetch,
            "wake": wake,
            "stopping": stopping,
        }
        request: dict[str, Any] = {name: value for name, value in given.items() if value}
        request["worker"] = self._worker
        if (now := monotonic()) >= self._trim_at:
            request["retention"], self._trim_at = self._retention(), now + _TRIM_PAUSE
        fields, entries = self._client.run(
            "ack_and_fetch", request, resend=False, meanwhile=meanwhile
        )
        reply = _decode_fetch_reply(fields)
        if reply.has_more:
            self._trim_at = 0
        return reply, entries

    def wait_and_fetch(self, fetch: FetchRequest) -> tuple[FetchReply, list[bytes]]:
        """Wait in BLPOP to be notified. The fetch is sent with it, so it runs straight away."""
        request = {"worker": self._worker, "fetch": fetch}
        fields, entries = self._client.run(
            "ack_and_fetch", request, resend=False, first=self._blpop
        )
        return _decode_fetch_reply(fields), entries

    def heartbeat(self, *, connected_for: float, stopping: bool) -> HeartbeatReply:
        request = {
            "worker": self._worker,
            "retention": self._retention(),
            "profile": msgspec.json.encode(self.profile).decode(),
            "lease": self.profile.lease,
            "schedules": self.profile.schedules,
            "connected_for": round(connected_for * 1000),
            "stopping": stopping,
            "last_chance": LAST_CHANCE,
        }
        return decode(self._client.run("heartbeat", request, resend=False)[0], type=HeartbeatReply)

    def has_backlog(self) -> bool:
        reply = self._client.ask("backlog", worker=self._worker, queues=self.profile.queues)
        return bool(reply["has_work"])

    def leave(self, *, has_crashed: bool = False) -> None:
        """Hand back all that is still held. `has_crashed` charges each of those tasks a crash."""
        self._client.repeat(
            "leave", worker=self._worker, has_crashed=has_crashed, last_chance=LAST_CHANCE
        )
