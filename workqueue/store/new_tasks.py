"""Turning a validated task into what the scripts store."""

import hashlib
import math
import os
import time
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Raw

from workqueue.errors import InvalidInput, TooLarge
from workqueue.model.jsontext import MIB, write_json
from workqueue.model.task import DEFAULT_QUEUE, MAX_BATCH_TASKS, MAX_PARENTS, TaskOptions, TaskSpec
from workqueue.model.text import shorten
from workqueue.store.protocol import Body, Draft, NewTask, encode_type

MAX_BATCH_BYTES = 4 * MIB
MAX_BATCH_LINKS = MAX_PARENTS
_COST_WITH_PARENTS = 4  # in plain tasks

_encode = msgspec.json.Encoder().encode
_last_micros = 0


def new_id() -> str:
    """The time and 44 random bits, drawn anew for each id so that a fork has nothing to copy.

    The time only makes one process's ids sort in order, which breaks ties between due times.
    """
    global _last_micros
    _last_micros = micros = max(time.time_ns() // 1000, _last_micros + 1)
    return f"{micros:013x}{os.urandom(6).hex()[1:]}"


def digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=12).hexdigest()


def draft_task(
    task_type: str,
    payload: bytes,
    options: TaskOptions,
    registered: TaskOptions | None = None,
    trace: str | None = None,
) -> NewTask:
    """`registered` is the handler's options, where the caller knows the handler."""
    retries, queue = options.retries, options.queue
    if registered is not None:
        retries = registered.retries if retries is None else retries
        queue = queue or registered.queue
    draft = Draft(options.id or new_id(), queue or DEFAULT_QUEUE, encode_type(task_type))
    if retries is not None:
        draft.retries = str(retries)
    if options.delay:
        draft.delay = math.ceil(options.delay * 1000)
    if options.run_at:
        draft.run_at = max(math.ceil(options.run_at.timestamp() * 1000), 0)
    if options.unique:
        draft.unique = digest(options.unique.encode())
    if options.depends_on:
        draft.depends_on = options.depends_on
    body = Body(
        type=task_type,
        backoff=options.backoff,
        timeout=options.timeout,
        unique=options.unique,
        trace=trace,
        payload=Raw(payload),
    )
    if options.metadata:
        body.metadata = Raw(write_json(options.metadata, "metadata"))
    if options.id:
        draft.fingerprint = _fingerprint(task_type, payload, options)
    return draft, _encode(body)


def draft_spec(spec: TaskSpec) -> NewTask:
    return draft_task(spec.type, write_json(spec.payload, "payload"), spec)


def draft_junk(entry: bytes, queue: str, problem: str) -> NewTask:
    """A task that keeps an unreadable entry's bytes, and fails as soon as it is claimed."""
    payload: dict[str, str | bytes] = {"raw": entry.decode(errors="backslashreplace")}
    if payload["raw"] != entry.decode(errors="ignore"):
        payload["base64"] = entry
    body = Body(type="", invalid=shorten(problem, 1000), payload=Raw(_encode(payload)))
    return Draft(new_id(), queue, encode_type(""), retries="0"), _encode(body)


def _fingerprint(task_type: str, payload: bytes, options: TaskOptions) -> str:
    given = options.model_dump(
        mode="json", include=set(TaskOptions.model_fields), exclude_none=True
    )
    content = [task_type, msgspec.json.decode(payload), given]
    return digest(msgspec.json.encode(content, order="sorted"))


def parents_first(tasks: Sequence[NewTask]) -> list[int]:
    """The tasks' positions, in an order that creates each after those it depends on."""
    position_of = {draft.id: position for position, (draft, _) in enumerate(tasks)}
    graph = {
        position: [position_of[id] for id in draft.depends_on or () if id in position_of]
        for position, (draft, _) in enumerate(tasks)
    }
    if all(parent < position for position, parents in graph.items() for parent in parents):
        return list(graph)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(tasks[position][0].id for position in error.args[1][:20])
        raise InvalidInput(f"depends_on forms a cycle: {cycle}") from None


def in_steps(tasks: Sequence[NewTask], *, atomic: bool) -> Iterator[Sequence[NewTask]]:
    """Cut tasks into runs that one script can take without holding Redis for long."""
    if atomic:
        if sum(len(draft.depends_on or ()) for draft, _ in tasks) > MAX_BATCH_LINKS:
            raise TooLarge(f"one batch may name {MAX_BATCH_LINKS:,} ids in depends_on in all")
        yield tasks
        return
    start = size = links = cost = 0
    for position, (draft, body) in enumerate(tasks):
        own_links = len(draft.depends_on) if draft.depends_on else 0
        own_cost = _COST_WITH_PARENTS if own_links else 1
        size, links, cost = size + len(body), links + own_links, cost + own_cost
        is_over = size > MAX_BATCH_BYTES or links > MAX_BATCH_LINKS or cost > MAX_BATCH_TASKS
        if position > start and is_over:
            yield tasks[start:position]
            start, size, links, cost = position, len(body), own_links, own_cost
    yield tasks[start:]
