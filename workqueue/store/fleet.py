"""What workers say to Redis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.json import decode

from workqueue.settings import Settings
from workqueue.store.describing import moment
from workqueue.store.link import Link
from workqueue.store.scripts import load_script
from workqueue.store.wire import (
    ANY_TYPE,
    Claims,
    Completion,
    Demand,
    Entry,
    NewTask,
    Profile,
    Pulse,
    Refusal,
    Report,
    type_from_token,
)
from workqueue.views import RunningTask, WorkerInfo

# A bare RPUSH rings no bell, so an idle worker looks for itself this often.
IDLE_SECONDS = 0.5
_HISTORY_SHARE_OF_MAXMEMORY = 5

_decode_claims = msgspec.json.Decoder(Claims).decode
decode_entry = msgspec.json.Decoder(Entry).decode


class LiveWorker(NamedTuple):
    info: WorkerInfo
    profile: Profile


class FleetStore:
    def __init__(self, link: Link) -> None:
        self._link = link

    def session(self, worker: str, profile: Profile, settings: Settings) -> "Session":
        return Session(self._link, worker, profile, settings)

    def live_workers(self) -> list[LiveWorker]:
        workers = decode(self._link.run("workers", {})[0]).get("workers", ())
        return sorted(map(_live_worker, workers), key=lambda worker: worker.info.id)

    def bare_entries(self, queue: str) -> list[bytes]:
        return self._link.run("peek_bare", {"queue": queue})[1]

    def adopt(self, queue: str, entries: list[bytes], tasks: list[NewTask]) -> list[Refusal]:
        blobs = [
            blob for entry, (_, body) in zip(entries, tasks, strict=True) for blob in (entry, body)
        ]
        request = {"queue": queue, "drafts": [draft for draft, _ in tasks]}
        reply = decode(self._link.run("adopt", request, blobs, resend=False)[0])
        return msgspec.convert(reply.get("refusals", []), list[Refusal])


def _live_worker(worker: dict[str, Any]) -> LiveWorker:
    profile = decode(worker["profile"], type=Profile)
    running = [
        RunningTask(
            id=task["id"],
            type=type_from_token(task["type"]),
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
        types=[type_from_token(token) for token in profile.types if token != ANY_TYPE],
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

    def __init__(self, link: Link, worker: str, profile: Profile, settings: Settings) -> None:
        self._link = link
        self._worker = worker
        self.profile = profile
        self._settings = settings
        bells = (f"{link.prefix}bell:{name}" for name in (f"@{worker}", *profile.queues))
        self._blpop = ("BLPOP", *bells, IDLE_SECONDS)
        self._retention_for: int | None = None
        self._retention_json = msgspec.Raw()
        for script in ("claim", "report", "exchange"):
            load_script(script)  # or the first tasks would wait while it is put together

    def _request(self) -> dict[str, Any]:
        maxmemory = self._link.facts.maxmemory
        if maxmemory != self._retention_for:
            self._retention_json = msgspec.Raw(msgspec.json.encode(self._retention(maxmemory)))
            self._retention_for = maxmemory
        return {"worker": self._worker, "retention": self._retention_json}

    def _retention(self, maxmemory: int) -> dict[str, dict[str, float]]:
        settings = self._settings
        share = maxmemory // _HISTORY_SHARE_OF_MAXMEMORY or float("inf")
        return {
            state: {"age": round(seconds * 1000), "bytes": min(int(budget), share)}
            for state, seconds, budget in (
                ("completed", settings.keep_completed, settings.completed_bytes),
                ("failed", settings.keep_failed, settings.failed_bytes),
            )
        }

    def exchange(
        self,
        reports: Sequence[Report],
        completions: Sequence[Completion],
        demand: Demand | None,
        *,
        nudge: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[Claims, list[bytes]]:
        """Report and claim in one round trip. `nudge` ends this worker's wait_and_claim."""
        request = self._request()
        if reports:
            request["reports"] = reports
        if completions:
            request["completions"] = completions
        if demand:
            request["demand"] = demand
        if nudge:
            request["nudge"] = True
        script = "exchange" if demand else "report"
        fields, entries = self._link.run(script, request, resend=False, meanwhile=meanwhile)
        return _decode_claims(fields), entries

    def wait_and_claim(self, demand: Demand) -> tuple[Claims, list[bytes]]:
        """Wait in BLPOP for a bell. The claim is sent with it, so Redis runs it straight away."""
        request = {**self._request(), "demand": demand}
        fields, entries = self._link.run("claim", request, resend=False, first=self._blpop)
        return _decode_claims(fields), entries

    def heartbeat(self, *, connected_for: float, stopping: bool) -> Pulse:
        request = {
            **self._request(),
            "profile": msgspec.json.encode(self.profile).decode(),
            "lease": self.profile.lease,
            "schedules": self.profile.schedules,
            "connected_for": round(connected_for * 1000),
            "stopping": stopping,
        }
        return decode(self._link.run("heartbeat", request, resend=False)[0], type=Pulse)

    def has_backlog(self) -> bool:
        request = {"worker": self._worker, "queues": self.profile.queues}
        return bool(decode(self._link.run("backlog", request)[0])["has_work"])

    def leave(self) -> None:
        while not decode(self._link.run("leave", {"worker": self._worker})[0])["gone"]:
            pass
