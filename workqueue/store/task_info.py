"""From stored tasks to what users are shown."""

from datetime import UTC, datetime, timedelta
from typing import overload

import msgspec

from workqueue.model.jsontext import load_json
from workqueue.model.options import KEPT_OPTIONS
from workqueue.model.views import AttemptInfo, TaskInfo
from workqueue.store.protocol import Body, TaskRecord, decode_type

_BLOBS_PER_TASK = 4
_EPOCH = datetime.fromtimestamp(0, UTC)


class _FailedAttempt(msgspec.Struct):
    number: int
    worker: str
    started: int
    ended: int
    error: str
    traceback: str | None = None


_decode_body = msgspec.json.Decoder(Body).decode
decode_failed_attempts = msgspec.json.Decoder(_FailedAttempt).decode_lines


@overload
def moment(epoch_ms: int) -> datetime: ...
@overload
def moment(epoch_ms: int | None) -> datetime | None: ...
def moment(epoch_ms: int | None) -> datetime | None:
    return None if epoch_ms is None else _EPOCH + timedelta(milliseconds=epoch_ms)


def describe_tasks(records: list[TaskRecord], blobs: list[bytes]) -> list[TaskInfo]:
    return [
        _describe(record, *blobs[index * _BLOBS_PER_TASK : (index + 1) * _BLOBS_PER_TASK])
        for index, record in enumerate(records)
    ]


def _describe(
    record: TaskRecord, stored_body: bytes, result: bytes, failures: bytes, progress: bytes
) -> TaskInfo:
    body = _decode_body(stored_body)
    attempts = _attempts(record, failures)
    return TaskInfo(
        id=record.id,
        type=body.type,
        queue=record.queue,
        state=record.state,
        payload=load_json(body.payload),
        metadata=load_json(body.metadata or b"{}"),
        retries=record.retries,
        depends_on=record.parents,
        dependents=record.dependents,
        created_at=moment(record.created),
        run_at=moment(record.due),
        started_at=moment(record.started),
        ended_at=moment(record.ended),
        waiting_for=_waiting_for(record),
        cancel_requested=record.cancel,
        attempts=attempts,
        progress=load_json(progress or b"null"),
        result=load_json(result or b"null"),
        error=record.reason or (attempts[-1].error if attempts else None),
        **{name: getattr(body, name) for name in KEPT_OPTIONS},
    )


def _attempts(record: TaskRecord, failures: bytes) -> list[AttemptInfo]:
    attempts = [
        AttemptInfo(
            number=failure.number,
            worker=failure.worker,
            started_at=moment(failure.started),
            ended_at=moment(failure.ended),
            error=failure.error,
            traceback=failure.traceback,
        )
        for failure in decode_failed_attempts(failures)
    ]
    if record.state in ("active", "completed") and record.started:
        attempts.append(
            AttemptInfo(
                number=record.attempts + 1,
                worker=record.worker,
                started_at=moment(record.started),
                ended_at=moment(record.ended),
            )
        )
    return attempts


def _waiting_for(record: TaskRecord) -> str | None:
    if record.state in ("scheduled", "retry") and record.due:
        due = moment(record.due).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return f"its {'retry ' if record.state == 'retry' else ''}time, {due}"
    if record.state == "blocked":
        if record.failed_parent:
            return f"task {record.failed_parent}, which has failed; retry that task to go on"
        if len(record.parents) == 1:
            return f"task {record.parents[0]} to complete"
        return f"{record.waits:,} of the tasks that it depends on to complete"
    if record.state != "pending":
        return None
    if record.is_paused:
        return f"the paused queue {record.queue} to be resumed"
    if not record.is_served:
        return f"a worker: there is no live worker on the queue {record.queue}"
    if record.wait_set and record.wait_set.startswith("limit:"):
        return f"the limit {decode_type(record.wait_set.split(':')[1])}"
    return "its turn: the workers that can run it are busy"
