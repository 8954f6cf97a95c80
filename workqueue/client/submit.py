"""Where every task is submitted: from Python, a task function, HTTP, the dashboard or a command."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from workqueue.client.context import running_attempt
from workqueue.client.registry import Registry
from workqueue.client.structure import find_set_fields
from workqueue.client.tracing import current_traceparent
from workqueue.errors import InvalidInput
from workqueue.model.jsontext import is_plain_json, load_json, write_json, write_plain_json
from workqueue.model.task import DEBOUNCE_IS_UNORDERED, TaskOptions, TaskSpec
from workqueue.store import NewTask, new_task
from workqueue.store.protocol import Enqueued, Label
lazy from workqueue.client.app import WorkQueue
lazy from workqueue.client.current import CurrentTask

BY_INDEX: Label = "tasks[{}]".format


class TaskRequest(NamedTuple):
    """A task whose fields are valid. If it `is_call`, its payload is a function's arguments, which
    their annotations convert. Any other payload is stored as it came.
    """

    type: str
    payload: Any
    options: TaskOptions
    trace: str | None = None
    is_call: bool = False
    positional: int = 0

    @classmethod
    def of(cls, spec: TaskSpec, trace: str | None = None) -> Self:
        return cls(spec.type, spec.payload, spec, trace)

    @classmethod
    def parse(cls, fields: Any) -> Self:
        return cls.of(TaskSpec.parse(dict(fields) if isinstance(fields, Mapping) else fields))


@dataclass(slots=True)
class OutgoingTask:
    """What an `on_enqueue` hook gets. `parent` is the task whose handler is enqueueing it."""

    type: str
    metadata: dict[str, Any]
    parent: CurrentTask | None


def _metadata_after_hooks(registry: Registry, task: TaskRequest) -> dict[str, Any]:
    attempt = running_attempt.get(None)
    parent = CurrentTask(attempt) if attempt else None
    outgoing = OutgoingTask(task.type, dict(task.options.metadata or ()), parent)
    for hook in registry.on_enqueue:
        hook(outgoing)
    if not isinstance(outgoing.metadata, dict):
        raise InvalidInput("an on_enqueue hook must leave task.metadata a dict")
    return outgoing.metadata


def prepare(registry: Registry, task: TaskRequest) -> NewTask:
    """Apply the application's check, and the handler's checks and options if it is known."""
    handler = registry.handlers.get(task.type)
    arguments = handler.arguments if handler else None
    payload = set_fields = None
    if task.options.debounce and registry.is_ordered(task.type):
        raise InvalidInput(DEBOUNCE_IS_UNORDERED)
    if arguments and task.is_call:
        payload, set_fields, _ = arguments.to_payload(task.payload)
    if registry.check_task:
        try:
            registry.check_task(task.type, load_json(payload) if payload else task.payload)
        except ValueError as error:
            raise error if isinstance(error, InvalidInput) else InvalidInput(str(error)) from None
    if payload is None:
        if is_plain_json(task.payload):
            payload = write_plain_json(task.payload, "payload")
        else:
            payload, set_fields = write_json(task.payload, "payload"), find_set_fields(task.payload)
        if arguments:
            arguments.from_payload(payload)
    trace, registered = task.trace or current_traceparent(), handler.options if handler else None
    return new_task(
        task.type,
        payload,
        task.options,
        registered,
        _metadata_after_hooks(registry, task) if registry.on_enqueue else None,
        trace=trace,
        set_fields=set_fields,
        positional=task.positional,
    )


def prepare_all(
    registry: Registry, tasks: Iterable[TaskRequest], label: Label | None
) -> list[NewTask]:
    prepared: list[NewTask] = []
    try:
        for task in tasks:
            prepared.append(prepare(registry, task))
    except InvalidInput as error:
        raise error.at(label(len(prepared))) if label else error from None
    return prepared


def submit(
    app: WorkQueue,
    tasks: Iterable[TaskRequest],
    label: Label | None = None,
    *,
    atomic: bool = False,
    describe: bool = False,
    before_storing: Callable[[list[NewTask]], None] | None = None,
    on_step: Callable[[int], None] | None = None,
) -> Enqueued:
    """Check every task, and only then store them. A batch has a `label`; one task has none."""
    prepared = prepare_all(app.registry, tasks, label)
    if before_storing:
        before_storing(prepared)
    if label is None:
        return app.store.enqueue.one_step(prepared, describe=describe)
    return app.store.enqueue.in_order(prepared, label, atomic=atomic, on_step=on_step)
