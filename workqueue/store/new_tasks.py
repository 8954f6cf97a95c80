"""Turning a validated task into what the scripts store."""

import os
import time
from typing import Any

import msgspec
from msgspec import Raw

from workqueue.model.jsontext import write_json
from workqueue.model.options import OPTIONS, wait_ms
from workqueue.model.task import DEFAULT_QUEUE, TaskOptions, TaskSpec
from workqueue.model.text import digest, shorten
from workqueue.store.protocol import Body, encode_type, level_of, without_none

_encode = msgspec.json.Encoder().encode
_last_micros = 0


def new_id() -> str:
    """The time and 44 random bits, drawn anew for each id so that a fork has nothing to copy.

    The time only makes one process's ids sort in order, which breaks ties between due times.
    """
    global _last_micros
    _last_micros = micros = max(time.time_ns() // 1000, _last_micros + 1)
    return f"{micros:013x}{os.urandom(6).hex()[1:]}"


class NewTask(msgspec.Struct, gc=False):
    """`queue` is a level, and `type` is encoded. lua/lib/create.lua must act on any `options`."""

    id: str
    queue: str
    type: str
    retries: str | None
    body: bytes
    options: dict[str, Any]

    @property
    def parents(self) -> list[str]:
        parents: list[str] = self.options.get("depends_on", [])
        return parents

    def header(self) -> dict[str, Any]:
        """All but the body, which Lua is given as a blob."""
        return without_none(
            id=self.id, queue=self.queue, type=self.type, retries=self.retries, **self.options
        )


def new_task(
    task_type: str,
    payload: bytes,
    options: TaskOptions,
    registered: TaskOptions | None = None,
    metadata: dict[str, Any] | None = None,
    **of_call: Any,
) -> NewTask:
    """`registered` is the handler's options, where the caller knows the handler.

    `metadata` replaces the options' own, but a resend is known by theirs: a request id may differ.
    `of_call` has the fields of the Body that tell how it was enqueued, such as `trace`.
    """
    retries, queue = options.retries, options.queue
    body = Body(type=task_type, payload=Raw(payload), **of_call)
    for_scripts: dict[str, Any] = {}
    if registered is not None:
        body.declared, body.backoff, body.priority = True, registered.backoff, registered.priority
        retries = registered.retries if retries is None else retries
        queue = queue or registered.queue
        if registered.expires:
            body.expires, for_scripts["expires"] = registered.expires, wait_ms(registered.expires)
    for name in options.model_fields_set:
        option, value = OPTIONS.get(name), getattr(options, name)
        if option and option.is_kept:
            setattr(body, name, value)
        if option and option.for_scripts and (converted := option.for_scripts(value)) is not None:
            for_scripts[name] = converted
    if options.debounce:
        options.check_debounce()
    if metadata := options.metadata if metadata is None else metadata:
        body.metadata = Raw(write_json(metadata, "metadata"))
    if options.id:
        for_scripts["fingerprint"] = _fingerprint(task_type, payload, options)
    return NewTask(
        options.id or new_id(),
        level_of(queue or DEFAULT_QUEUE, body.priority),
        encode_type(task_type),
        None if retries is None else str(retries),
        _encode(body),
        for_scripts,
    )


def from_spec(spec: TaskSpec, registered: TaskOptions | None = None, **of_call: Any) -> NewTask:
    return new_task(spec.type, write_json(spec.payload, "payload"), spec, registered, **of_call)


def from_junk(entry: bytes, queue: str, problem: str) -> NewTask:
    """A task that keeps an unreadable entry's bytes, and fails as soon as it is claimed."""
    payload: dict[str, str | bytes] = {"raw": entry.decode(errors="backslashreplace")}
    if payload["raw"] != entry.decode(errors="ignore"):
        payload["base64"] = entry
    body = Body(type="", invalid=shorten(problem, 1000), payload=Raw(_encode(payload)))
    return NewTask(new_id(), queue, encode_type(""), "0", _encode(body), {})


def _fingerprint(task_type: str, payload: bytes, options: TaskOptions) -> str:
    """It is stored, so how it is made is part of the stored format."""
    given = options.model_dump(mode="json", include=set(OPTIONS), exclude_none=True)
    content = [task_type, msgspec.json.decode(payload), given]
    return digest(msgspec.json.encode(content, order="sorted").decode())
