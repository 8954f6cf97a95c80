"""Bare tasks, which any Redis client may push, get their id and record before they are claimed."""

from workqueue.errors import InvalidInput
from workqueue.model.jsontext import read_json
from workqueue.model.task import BareTaskSpec
from workqueue.store import NewTask, Store, from_junk, from_spec, in_steps, refusal_error

# An entry that WorkQueue made has these too. It comes here if it has lost its record, or if
# someone pushed a copy; either way it is a new task.
_ENGINE_FIELDS = ("stamp", "inherit", "attempts", "retried", "crashes", "parents", "trace")


def _read_entry(entry: bytes, queue: str) -> NewTask:
    try:
        fields = read_json(entry, "the entry")
        if not isinstance(fields, dict):
            raise InvalidInput("the entry must be a JSON object")
        if "stamp" in fields:
            dropped = (*_ENGINE_FIELDS, "id", *(["retries"] if fields.get("inherit") else []))
            fields = {name: value for name, value in fields.items() if name not in dropped}
        spec = BareTaskSpec.parse(fields)
        spec.queue = spec.queue or queue
        return from_spec(spec)
    except InvalidInput as error:
        return from_junk(entry, queue, str(error))


def adopt_bare_entries(store: Store, queue: str) -> None:
    entries = store.fleet.bare_entries(queue)
    tasks = list(next(in_steps([_read_entry(entry, queue) for entry in entries])))
    del entries[len(tasks) :]
    while entries and (refusals := store.fleet.adopt(queue, entries, tasks)):
        for refusal in refusals:
            problem = refusal_error(refusal, tasks[refusal.index].id)
            tasks[refusal.index] = from_junk(entries[refusal.index], queue, str(problem))
