"""Routes are declared once, for Flask and for the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from flask import Flask, Response, request
from pydantic import BaseModel
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.routing import BaseConverter

from workqueue.admin import Admin
from workqueue.client.app import WorkQueue
from workqueue.errors import InvalidInput, TooLarge, WorkQueueError
from workqueue.model.jsontext import MAX_BYTES, MIB, read_json
from workqueue.model.validation import InputModel
from workqueue.web.access import check_access
from workqueue.web.replies import error_reply, http_error_reply

Model = TypeVar("Model", bound=InputModel)
ViewFunction = Callable[..., Response]


class _AnyText(BaseConverter):
    """A task's type may hold anything, slashes and line breaks included."""

    regex = "(?s:.+)"
    part_isolating = False


class Service:
    """What every view function is given."""

    def __init__(self, app: WorkQueue) -> None:
        self.app = app
        self.settings = app.settings
        self.admin: Admin = app.admin


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    replies: Mapping[int, type[BaseModel] | None]
    errors: tuple[int, ...] = ()
    body: type[InputModel] | None = None
    query: type[InputModel] | None = None
    is_public: bool = False
    without_redis: int = 503


@dataclass
class Routes:
    views: list[tuple[Route, ViewFunction]] = field(default_factory=list)

    def add(self, route: Route) -> Callable[[ViewFunction], ViewFunction]:
        def register(view: ViewFunction) -> ViewFunction:
            self.views.append((route, view))
            return view

        return register


def read_body(max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """The body as JSON, whatever its Content-Type says."""
    request.max_content_length = max_bytes + 1
    try:
        body = request.get_data(cache=False)
    except RequestEntityTooLarge:
        body = None
    if body is None or len(body) > max_bytes:
        raise TooLarge(f"the body is over the limit of {max_bytes // MIB} MiB")
    if len(body) < (request.content_length or 0):
        raise InvalidInput("the body is shorter than its Content-Length")
    fields = read_json(body)
    if not isinstance(fields, dict):
        raise InvalidInput("the body must be a JSON object")
    return fields


def read_query(model: type[Model]) -> Model:
    """An empty value is one left out, as in a form."""
    for name, values in request.args.lists():
        if len(values) > 1:
            raise InvalidInput(f"{name} is given more than once in the query")
    return model.parse({name: value for name, value in request.args.items() if value})


def make_flask(service: Service, *route_sets: Routes) -> Flask:
    flask = Flask("workqueue.web", static_folder=None)
    flask.url_map.merge_slashes = False
    flask.url_map.converters["text"] = _AnyText
    # Flask would answer OPTIONS itself, to anyone.
    flask.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    flask.register_error_handler(HTTPException, http_error_reply)
    for routes in route_sets:
        for route, view in routes.views:
            guarded = _guarded(service, route, view)
            flask.add_url_rule(route.path, view.__name__, guarded, methods=[route.method])
    return flask


def _guarded(service: Service, route: Route, view: ViewFunction) -> ViewFunction:
    def serve(**path_values: str) -> Response:
        if not route.is_public:
            check_access(service.settings, request.environ)
        try:
            return view(service, **path_values)
        except WorkQueueError as error:
            return error_reply(error, without_redis=route.without_redis)

    return serve
