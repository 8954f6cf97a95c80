"""Reading a request: its JSON body, its query, and the task that it holds."""

import re
from typing import Any

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge

from workqueue.client.submit import TaskRequest
from workqueue.errors import InvalidInput, TooLarge
from workqueue.model.fields import NAME_PATTERN
from workqueue.model.jsontext import MAX_BYTES, MIB, read_json
from workqueue.model.task import TaskSpec
from workqueue.model.text import digest
from workqueue.model.validation import InputModel

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def read_bytes(max_bytes: int = MAX_BYTES) -> bytes:
    request.max_content_length = max_bytes + 1
    try:
        body = request.get_data(cache=False)
    except RequestEntityTooLarge:
        body = None
    if body is None or len(body) > max_bytes:
        raise TooLarge(f"the body is over the limit of {max_bytes // MIB} MiB")
    if len(body) < (request.content_length or 0):
        raise InvalidInput("the body is shorter than its Content-Length")
    return body


def read_body(max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """The body as JSON, whatever its Content-Type says."""
    fields = read_json(read_bytes(max_bytes))
    if not isinstance(fields, dict):
        raise InvalidInput("the body must be a JSON object")
    return fields


def read_query[Model: InputModel](model: type[Model]) -> Model:
    """An empty value is one left out, as in a form."""
    for name, values in request.args.lists():
        if len(values) > 1:
            raise InvalidInput(f"{name} is given more than once in the query")
    return model.parse({name: value for name, value in request.args.items() if value})


def read_idempotency_key() -> str | None:
    header: str | None = request.environ.get("HTTP_IDEMPOTENCY_KEY")
    if header is None:
        return None
    key = header.strip(' \t"')
    if not (key and key.isascii()):
        raise InvalidInput("the Idempotency-Key header must be ASCII text, and not empty")
    return key if NAME_PATTERN.fullmatch(key) else digest(key)


def read_trace() -> str | None:
    header = request.environ.get("HTTP_TRACEPARENT", "")
    return header if _TRACEPARENT.fullmatch(header) else None


def read_task() -> TaskRequest:
    """The task in this request's JSON body. A bad one raises InvalidInput, which answers 400."""
    spec, key = TaskSpec.parse(read_body()), read_idempotency_key()
    if key:
        if spec.id not in (None, key):
            raise InvalidInput("id and the Idempotency-Key header differ; give only one")
        spec.id = key
    return TaskRequest.of(spec, read_trace())
