"""The OpenAPI document, made from the routes and the models that validate."""

import re
from collections.abc import Iterable
from http import HTTPStatus

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from workqueue import __version__
from workqueue.client.app import WorkQueue
from workqueue.model.fields import NAME_SCHEMA, TYPE_SCHEMA
from workqueue.web.input_schemas import AcceptedInput, Schema, query_schemas
from workqueue.web.replies import Error
from workqueue.web.routing import Route, Routes, ViewFunction

_PATH_VALUE = re.compile(r"<(?:\w+:)?(\w+)>")
_SCHEMAS = "#/components/schemas/"
_PATH_SCHEMAS = {"id": NAME_SCHEMA, "name": NAME_SCHEMA, "type": TYPE_SCHEMA}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Sending the same key again returns what the first request queued.",
    "schema": {"type": "string", "pattern": "^[\\t -~]*[!#-~][\\t -~]*$"},
}


def openapi_document(app: WorkQueue, route_sets: Iterable[Routes]) -> Schema:
    views = [view for routes in route_sets for view in routes.views]
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Error, "serialization")]
    for route, _ in views:
        models += [(model, "serialization") for model in route.replies.values() if model]
        models += [(route.body, "validation")] if route.body else []
    _, definitions = models_json_schema(
        models, ref_template=_SCHEMAS + "{model}", schema_generator=AcceptedInput
    )
    schemas = definitions["$defs"]
    _add_payload_schemas(app, schemas)

    paths: dict[str, Schema] = {}
    for route, view in views:
        path = paths.setdefault(_PATH_VALUE.sub(r"{\1}", route.path), {})
        path[route.method.lower()] = _operation(route, view)
    return {
        "openapi": "3.1.0",
        "info": {"title": "WorkQueue", "version": __version__},
        "paths": paths,
        "security": [{"token": []}] if app.settings.api_token else [],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _content(model: type[BaseModel] | None) -> Schema:
    if model is None:
        return {}
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + model.__name__}}}}


def _operation(route: Route, view: ViewFunction) -> Schema:
    errors = (*route.errors, route.without_redis, *(() if route.is_public else (401, 403)))
    replies = {**route.replies, **dict.fromkeys(errors, Error)}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _PATH_SCHEMAS[name]}
        for name in _PATH_VALUE.findall(route.path)
    ]
    query = query_schemas(route.query) if route.query else {}
    parameters += [
        {"name": name, "in": "query", "allowEmptyValue": True, "schema": schema}
        for name, schema in query.items()
    ]
    if route.method == "POST" and route.body:
        parameters.append(_IDEMPOTENCY_KEY)
    operation: Schema = {
        "operationId": view.__name__,
        "summary": view.__doc__,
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


def _payload_rule(reference: str, is_required: bool) -> Schema:
    payload = {"$ref": reference}
    if is_required:
        return {"properties": {"payload": payload}, "required": ["payload"]}
    return {"properties": {"payload": {"anyOf": [payload, {"type": "null"}]}}}


def _add_payload_schemas(app: WorkQueue, schemas: Schema) -> None:
    rules = []
    for task_type, handler in app.registry.handlers.items():
        if handler.arguments:
            name = "Payload." + re.sub(r"[^\w.-]", "_", task_type, flags=re.ASCII)
            while name in schemas:  # types that differ only in characters that a name cannot hold
                name += "_"
            schema = handler.arguments.adapter.json_schema(
                ref_template=f"{_SCHEMAS}{name}.{{model}}"
            )
            schemas.update({f"{name}.{part}": of for part, of in schema.pop("$defs", {}).items()})
            schemas[name] = {**schema, "title": task_type}
            rules.append(
                {
                    "if": {"properties": {"type": {"const": task_type}}},
                    "then": _payload_rule(_SCHEMAS + name, bool(schema.get("required"))),
                }
            )
    if rules:
        schemas["TaskSpec"].setdefault("allOf", []).extend(rules)
