"""`workqueue enqueue`: the same checks as the producer's, and then the same task."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TextIO

from rich.progress import Progress

from workqueue.cli.display import progress_bar
from workqueue.cli.task_file import read_values
from workqueue.client.app import WorkQueue
from workqueue.errors import Conflict, InvalidInput, WorkQueueError
from workqueue.model.jsontext import read_json
from workqueue.model.task import MAX_BATCH_TASKS, TaskOptions, TaskSpec
from workqueue.model.validation import apply_check
from workqueue.runner.targets import from_script
from workqueue.store import Enqueued, NewTask, in_steps, parents_first


class _Line(NamedTuple):
    number: int
    task: NewTask


def _on_line(number: int, error: WorkQueueError) -> WorkQueueError:
    return type(error)(f"line {number}: {error}")


class Enqueuer:
    """`flags` are the task's options. In a file, they fill in what a line leaves out."""

    def __init__(self, app: WorkQueue, flags: dict[str, Any]) -> None:
        self._app = app
        self._check_task = from_script("producer", "check_task")
        metadata = flags["metadata"]
        self._defaults = TaskOptions.tidy_names(
            flags
            | {
                "metadata": None if metadata is None else read_json(metadata, "--metadata"),
                "depends_on": list(flags["depends_on"]) or None,
            }
        )
        TaskOptions.parse(self._defaults)

    def one(self, task_type: str, payload: str | None) -> Enqueued:
        value = None if payload is None else read_json(payload, "the payload")
        return self._app.store.tasks.enqueue_one(self._draft({"type": task_type, "payload": value}))

    def from_file(self, file: TextIO, task_type: str | None) -> Enqueued:
        lines = []
        values = read_values(file)
        with progress_bar() as bar:
            for number, value in bar.track(values, description="Checking"):
                try:
                    lines.append(_Line(number, self._draft(_fields(value, task_type))))
                except InvalidInput as error:
                    raise _on_line(number, error) from None
            self._check_ids(lines)
            return self._queue(lines, bar)

    def _queue(self, lines: list[_Line], bar: Progress) -> Enqueued:
        order = parents_first([task for _, task in lines])
        queueing = bar.add_task("Queueing", total=len(lines))
        ids: list[str] = []
        created = 0
        try:
            for step in self._send([lines[position] for position in order]):
                ids += step.ids
                created += step.created
                bar.update(queueing, completed=len(ids))
        except WorkQueueError as error:
            if ids:
                error.args = (f"{error} (after {len(ids):,} of {len(lines):,} were queued)",)
            raise
        return Enqueued([task_id for _, task_id in sorted(zip(order, ids, strict=True))], created)

    def _draft(self, fields: dict[str, Any]) -> NewTask:
        spec = TaskSpec.parse(self._defaults | fields)
        apply_check(self._check_task, spec.type, spec.payload)
        return self._app.draft(spec)

    def _check_ids(self, lines: list[_Line]) -> None:
        """Find now what Redis would refuse only when part of the file is queued."""
        named: dict[str, _Line] = {}
        for line in lines:
            draft = line.task[0]
            if draft.fingerprint:
                first = named.setdefault(draft.id, line)
                if first.task[0].fingerprint != draft.fingerprint:
                    problem = f"line {first.number} has the id {draft.id!r} too, with other content"
                    raise _on_line(line.number, InvalidInput(problem))
        parents = {
            parent: number
            for number, (draft, _) in reversed(lines)
            for parent in draft.depends_on or ()
            if parent not in named
        }
        stored = self._stored([*named, *parents])
        if unknown := parents.keys() - stored:
            parent = min(unknown, key=parents.__getitem__)
            problem = f"depends_on names {parent!r}, which is neither in the file nor in Redis"
            raise _on_line(parents[parent], InvalidInput(problem))
        # Sending a stored id again creates nothing, and is refused if the content differs.
        list(self._send([line for task_id, line in named.items() if task_id in stored]))

    def _stored(self, ids: list[str]) -> set[str]:
        describe = self._app.store.tasks.describe
        return {
            task.id
            for start in range(0, len(ids), MAX_BATCH_TASKS)
            for task in describe(ids[start : start + MAX_BATCH_TASKS], links=0)
        }

    def _send(self, lines: Sequence[_Line]) -> Iterator[Enqueued]:
        store, unsent = self._app.store.tasks, iter(lines)
        for tasks in in_steps([task for _, task in lines], atomic=False):
            step = list(islice(unsent, len(tasks)))
            try:
                yield store.enqueue(tasks, atomic=True)
            except (Conflict, InvalidInput):
                # The step was refused as a whole. One by one, the line at fault shows.
                for line in step:
                    try:
                        yield store.enqueue_one(line.task)
                    except (Conflict, InvalidInput) as error:
                        raise _on_line(line.number, error) from None


def _fields(value: Any, task_type: str | None) -> dict[str, Any]:
    """With a TYPE, the file holds payloads; without one, whole tasks."""
    if not isinstance(value, dict):
        raise InvalidInput(f"a {'task' if task_type is None else 'payload'} must be a JSON object")
    if task_type is None:
        try:
            return TaskSpec.tidy_names(value)
        except ValueError as error:
            raise InvalidInput(f"{error} (for a file of payloads, give a TYPE)") from None
    names = {name.lower() for name in value}
    is_task_like = "payload" in names or value.get("type") == task_type
    if is_task_like and names <= TaskSpec.__pydantic_fields__.keys():
        raise InvalidInput("this looks like a whole task, not a payload; leave out TYPE")
    return {"type": task_type, "payload": value}
