"""Bare tasks, which any Redis client may push, get their id and record before they are claimed."""

from workqueue.errors import InvalidInput
from workqueue.model.jsontext import read_json
from workqueue.model.task import BareTaskSpec
from workqueue.store.enqueuing import in_steps, refusal_error
from workqueue.store.new_tasks import NewTask, from_junk, from_spec
from workqueue.store.protocol import Entry, split_level
from workqueue.store.redis.client import Client

# An entry that WorkQueue made has these too. It comes here if it has lost its record, or if
# someone pushed a copy; either way it is a new task.
_ENGINE_FIELDS = (
    set(Entry.__struct_encode_fields__) - BareTaskSpec.model_fields.keys() - {"invalid"}
)


def _read_entry(entry: bytes, queue: str) -> NewTask:
    try:
        fields = read_json(entry, "the entry")
        if not isinstance(fields, dict):
            raise InvalidInput("the entry must be a JSON object")
        if "stamp" in fields:
            dropped = (*_ENGINE_FIELDS, "id", *(["retries"] if fields.get("inherit") else []))
            fields = {name: value for name, value in fields.items() if name not in dropped}
        spec = BareTaskSpec.parse(fields)
        spec.queue = spec.queue or split_level(queue)[0]
        return from_spec(spec)
    except InvalidInput as error:
        return from_junk(entry, queue, str(error))


def adopt_bare_entries(client: Client, queue: str, position: int | None = None) -> None:
    entries = client.ask("read_bare", queue=queue, position=position)["blobs"]
    tasks = list(next(in_steps([_read_entry(entry, queue) for entry in entries])))
    while tasks:
        blobs = [*(entries[at], task.body) for at, task in enumerate(tasks)]
        headers = [task.header() for task in tasks]
        reply = client.ask(
            "adopt", *blobs, resend=False, queue=queue, position=position, new_tasks=headers
        )
        if "refusals" not in reply:
            return
        for refusal in reply["refusals"]:
            at = refusal["index"]
            tasks[at] = from_junk(entries[at], queue, str(refusal_error(refusal, tasks[at].id)))
