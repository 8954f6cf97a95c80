"""The OpenAPI document, made from the routes and the models that validate.

It gives each value's plain form. The API also takes looser ones (docs/reference/http.md), and it
checks what a schema cannot say, such as that a parent exists or that two fields agree.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from flask import Response, current_app
from pydantic import BaseModel, create_model
from pydantic.json_schema import JsonSchemaMode

from workqueue import __version__
from workqueue.model.fields import NAME_SCHEMA, TYPE_SCHEMA
from workqueue.model.task import TaskSpec
from workqueue.model.views import View
from workqueue.web.api.schemas import REF, Schema, component_schemas
from workqueue.web.current import Mount
from workqueue.web.replies import Error

_PATH_VALUE = re.compile(r"<(?:\w+:)?(\w+)>")
_PATH_SCHEMAS = {"id": NAME_SCHEMA, "name": NAME_SCHEMA, "type": TYPE_SCHEMA, "signal": TYPE_SCHEMA}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Sending the same key again returns what the first request queued.",
    "schema": {"type": "string", "pattern": "^[\\t -~]*[!#-~][\\t -~]*$"},
}
ViewFunction = Callable[..., Response]


@dataclass
class Operation:
    """Used as a decorator, it describes a view, whose name and docstring complete it."""

    replies: Mapping[int, type[BaseModel] | None]
    errors: tuple[int, ...] = ()
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    is_public: bool = False
    without_redis: int = 503
    name: str = ""
    summary: str | None = None

    def __call__(self, view: ViewFunction) -> ViewFunction:
        self.name, self.summary, _OPERATIONS[view] = view.__name__, view.__doc__, self
        return view


def view_of(name: str, **fields: Any) -> type[View]:
    """For a reply that only wraps its fields."""
    return create_model(name, __base__=View, **fields)


_OPERATIONS: dict[object, Operation] = {}
# The view itself is in producer.py.
_ENQUEUE = Operation({200: view_of("TaskId", id=str)}, (400, 409, 413), TaskSpec, without_redis=500)
_ENQUEUE.name, _ENQUEUE.summary = "enqueue", "Enqueue a task and get its id."


def _routes(mount: Mount) -> Iterator[tuple[str, str, Operation]]:
    """Each one's method, its path under the prefix, and its description."""
    for rule in current_app.url_map.iter_rules():
        path = rule.rule.removeprefix(mount.prefix)
        view = current_app.view_functions.get(rule.endpoint)
        method = min((rule.methods or {"GET"}) - {"HEAD", "OPTIONS"}, default="").lower()
        if rule.rule == f"{mount.prefix}/enqueue":
            yield method, path, _ENQUEUE
        elif rule.endpoint.startswith(f"{mount.name}.") and view in _OPERATIONS:
            yield method, path, _OPERATIONS[view]


def openapi_document(mount: Mount) -> Schema:
    # The root may differ from one request to the next, so it is not cached.
    return _describe(mount) | {"servers": [{"url": mount.root or "/"}]}


@lru_cache(maxsize=8)
def _describe(mount: Mount) -> Schema:
    routes = list(_routes(mount))
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Error, "serialization")]
    for _, _, route in routes:
        models += [(model, "serialization") for model in route.replies.values() if model]
        models += [(route.body, "validation")] if route.body else []

    paths: dict[str, Schema] = {}
    for method, path, route in routes:
        operations = paths.setdefault(_PATH_VALUE.sub(r"{\1}", path), {})
        operations[method] = _operation(method, path, route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "WorkQueue", "version": __version__},
        "paths": paths,
        "security": [{"token": []}] if mount.token else [],
        "components": {
            "schemas": component_schemas(models, mount.wq),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _content(model: type[BaseModel] | None) -> Schema:
    if model is None:
        return {}
    return {"content": {"application/json": {"schema": {"$ref": REF + model.__name__}}}}


def _operation(method: str, path: str, route: Operation) -> Schema:
    errors = (*route.errors, route.without_redis, *(() if route.is_public else (401, 403)))
    replies = {**route.replies, **dict.fromkeys(errors, Error)}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _PATH_SCHEMAS[name]}
        for name in _PATH_VALUE.findall(path)
    ]
    query = route.query.model_json_schema()["properties"] if route.query else {}
    parameters += [
        {"name": name, "in": "query", "allowEmptyValue": True, "schema": schema}
        for name, schema in query.items()
    ]
    if method == "post" and route.body:
        parameters.append(_IDEMPOTENCY_KEY)
    operation: Schema = {
        "operationId": route.name,
        "summary": route.summary,
        "parameters": parameters,
        "responses": {
            str(status): {"description": HTTPStatus(status).phrase, **_content(model)}
            for status, model in sorted(replies.items())
        },
    }
    if route.body:
        operation["requestBody"] = {"required": True, **_content(route.body)}
    if route.is_public:
        operation["security"] = []
    return operation
