"""What workers say to Redis."""

from collections.abc import Callable
from itertools import batched
from time import monotonic
from typing import Any, Literal, NamedTuple

import msgspec

from workqueue.model.views import WorkerInfo, Workers
from workqueue.settings import Settings
from workqueue.store.protocol import (
    ANY_TYPE,
    IDS_PER_STEP,
    Clash,
    FetchReply,
    FetchRequest,
    HeartbeatReply,
    Held,
    Profile,
    decode_type,
    encode_type,
)
from workqueue.store.redis.client import Client

# An idle worker looks for itself this often, for the bare entries that peek.py does not see.
IDLE_SECONDS = 0.5
_HISTORY_SHARE_OF_MAXMEMORY = 5
# Trimming history by one task costs about as much as by fifty.
_TRIM_PAUSE = 0.01
_SCRIPT = "ack_and_fetch"

_decode_profile = msgspec.json.Decoder(Profile).decode
_decode_fetch_reply = msgspec.json.Decoder(FetchReply).decode

Fetched = tuple[FetchReply, list[bytes]]


def heartbeat_interval(settings: Settings) -> float:
    return min(1.0, settings.lease / 4)


class Fleet(NamedTuple):
    """`profiles` are the live workers'. A queue with none has its last one's in `last_profiles`."""

    info: Workers
    profiles: list[Profile]
    last_profiles: list[Profile]

    def profiles_for(self, task_type: str) -> list[Profile]:
        """Those that register it. A worker that is gone speaks only where no live one does."""
        encoded = encode_type(task_type)
        live = [profile for profile in self.profiles if encoded in profile.retries]
        return live or [profile for profile in self.last_profiles if encoded in profile.retries]


def read_fleet(client: Client) -> Fleet:
    reply = client.ask("workers")
    workers = sorted(reply.get("workers", ()), key=lambda worker: worker["id"])
    profiles = [_decode_profile(worker["profile"]) for worker in workers]
    live = list(map(_live_worker, workers, profiles, strict=True))
    info = Workers(workers=live, dead=reply.get("dead", []))
    return Fleet(info, profiles, list(map(_decode_profile, reply["blobs"])))


def _live_worker(worker: dict[str, Any], profile: Profile) -> WorkerInfo:
    for field in ("running", "running_on"):
        tasks = sorted(worker.get(field, ()), key=lambda task: task["started_at"])
        worker[field] = [task | {"type": decode_type(task["type"])} for task in tasks]
    return WorkerInfo(
        **worker,
        host=profile.host,
        pid=profile.pid,
        queues=dict(zip(profile.queues, profile.weights, strict=True)),
        types=[decode_type(each) for each in profile.types if each != ANY_TYPE],
        fallback=ANY_TYPE in profile.types,
        concurrency=profile.concurrency,
        started_at=profile.started,
    )


class Session:
    """One worker's side of the conversation."""

    def __init__(self, client: Client, settings: Settings, worker: str, profile: Profile) -> None:
        self._client = client
        self.worker = worker
        self.profile = profile
        self._settings = settings
        wakeup_lists = (f"{client.prefix}bell:{name}" for name in (f"@{worker}", *profile.queues))
        self._blpop = ("BLPOP", *wakeup_lists, IDLE_SECONDS)
        self._trim_at = 0.0
        self.heartbeat_interval = heartbeat_interval(settings)
        self._witnessed: dict[str, object] | None = None

    def _retention(self) -> dict[str, dict[str, float]]:
        settings = self._settings
        share = self._client.server_info.maxmemory // _HISTORY_SHARE_OF_MAXMEMORY or float("inf")
        return {
            "completed": {
                "age": round(settings.keep_completed * 1000),
                "bytes": min(int(settings.completed_bytes), share),
                "unread_bytes": min(int(settings.unread_bytes), share),
            },
            "failed": {
                "age": round(settings.keep_failed * 1000),
                "bytes": min(int(settings.failed_bytes), share),
            },
        }

    def ack_and_fetch(
        self, meanwhile: Callable[[], None] | None = None, **given: object
    ) -> Fetched:
        """One round trip. The script names the inputs; those that are empty are left out."""
        request = {name: value for name, value in given.items() if value} | {"worker": self.worker}
        if (now := monotonic()) >= self._trim_at:
            request["retention"], self._trim_at = self._retention(), now + _TRIM_PAUSE
        fields, entries = self._client.run(_SCRIPT, request, resend=False, meanwhile=meanwhile)
        reply = _decode_fetch_reply(fields)
        if reply.has_more:
            self._trim_at = 0
        return reply, entries

    def wait_and_fetch(self, fetch: FetchRequest) -> Fetched:
        """Wait in BLPOP to be notified. The fetch is sent with it, so it runs straight away."""
        request = {"worker": self.worker, "fetch": fetch}
        fields, entries = self._client.run(_SCRIPT, request, resend=False, first=self._blpop)
        return _decode_fetch_reply(fields), entries

    def heartbeat(self, *, stopping: bool, join: bool = False) -> HeartbeatReply:
        """The profile can be large, so it is sent only to `join`, once Redis has asked for it."""
        answer = self._client.ask(
            "heartbeat",
            resend=False,
            worker=self.worker,
            profile=msgspec.json.encode(self.profile).decode() if join else None,
            interval=round(self.heartbeat_interval * 1000),
            schedules=self.profile.schedules,
            retention=self._retention(),
            witnessed=self._witnessed,
            stopping=stopping,
        )
        reply = msgspec.convert(answer, HeartbeatReply)
        if not (reply.needs_profile or reply.needs_migration):
            self._witnessed = {"at": reply.now, "silences": reply.silences}
        return reply

    def forget_silences(self) -> None:
        """After an outage, in which no other worker could be heard either."""
        self._witnessed = None

    def reclaim(self, runs: list[Held]) -> list[Literal["reclaimed", "contested", "void"]]:
        answers: list[Any] = []
        for step in batched(runs, IDS_PER_STEP, strict=False):
            reply = self._client.ask("reclaim", resend=False, worker=self.worker, runs=step)
            answers += reply["answers"]
        return answers

    def hurry(self, waits: list[tuple[str, str]]) -> list[Clash]:
        """Each is the id of a running task, and of the one whose result it waits for."""
        reply = self._client.ask("hurry", resend=False, waits=waits)
        return msgspec.convert(reply.get("clashes", []), list[Clash])

    def has_backlog(self) -> bool:
        return bool(self._client.ask("backlog", worker=self.worker)["has_work"])

    def leave(self, *, has_crashed: bool = False) -> None:
        """Hand back all that is still held. `has_crashed` charges each of those tasks a crash."""
        self._client.repeat("leave", worker=self.worker, has_crashed=has_crashed)
