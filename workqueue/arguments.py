"""A function's arguments as a JSON payload, checked and converted by its annotations."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, NotRequired, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Raw
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from workqueue.errors import InvalidInput, SetupError
from workqueue.jsontext import check_json, write_json
from workqueue.validation import explain

_KIND = inspect.Parameter
_JSON_FORMS = ConfigDict(
    ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
)


_PLAIN_JSON = (Any, NoneType, bool, int, float, str, list, dict, Union, UnionType)
_decode = msgspec.json.Decoder().decode


def _is_plain_json(hint: Any) -> bool:
    return (get_origin(hint) or hint) in _PLAIN_JSON and all(map(_is_plain_json, get_args(hint)))


class Arguments:
    """Annotations are read on first use, so they may name what is defined further down."""

    def __init__(self, task_type: str, function: Callable[..., Any]) -> None:
        self._task_type = task_type
        self._function = function
        parameters = list(inspect.signature(function).parameters.values())
        for parameter in parameters:
            if parameter.kind in (_KIND.POSITIONAL_ONLY, _KIND.VAR_POSITIONAL):
                raise SetupError(
                    f"task {task_type}: {parameter} cannot be filled from a payload, "
                    "whose arguments all have names"
                )
        self._named = [parameter for parameter in parameters if parameter.kind != _KIND.VAR_KEYWORD]
        self._takes_any = len(self._named) < len(parameters)
        self._positional = [p.name for p in parameters if p.kind == _KIND.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return get_type_hints(self._function, include_extras=True)
        except NameError as error:
            raise SetupError(
                f"task {self._task_type}: cannot read its annotations: {error}"
            ) from None

    @cached_property
    def adapter(self) -> TypeAdapter[dict[str, Any]]:
        fields: dict[str, Any] = {}
        for parameter in self._named:
            hint = self._hints.get(parameter.name, Any)
            fields[parameter.name] = hint if parameter.default is _KIND.empty else NotRequired[hint]
        payload_type = TypedDict("Payload", fields)  # type: ignore[misc]
        config = ConfigDict(**_JSON_FORMS)
        config["extra"] = "allow" if self._takes_any else "forbid"
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(with_config(config)(payload_type))
            schema = adapter.json_schema()
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise SetupError(
                f"task {self._task_type}: its arguments must be JSON: {cause}"
            ) from None
        if '"writeOnly": true' in json.dumps(schema):
            raise SetupError(
                f"task {self._task_type}: a Secret argument would be stored as asterisks; "
                "pass a name by which the handler can look the secret up"
            )
        return adapter

    @cached_property
    def _read(self) -> Callable[[bytes | Raw], dict[str, Any]]:
        validator = self.adapter.validator
        if all(_is_plain_json(self._hints.get(each.name, Any)) for each in self._named):
            # For these types the outcome is the same, in less than half the time.
            return lambda payload: validator.validate_python(_decode(payload))
        return lambda payload: validator.validate_json(bytes(payload), by_name=True)

    @cached_property
    def _result_adapter(self) -> TypeAdapter[Any]:
        try:
            return TypeAdapter(self._hints.get("return", Any))
        except PydanticUserError:
            return TypeAdapter(Any)

    def has(self, name: str) -> bool:
        return self._takes_any or any(parameter.name == name for parameter in self._named)

    def by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            most = len(self._positional)
            raise InvalidInput(f"{self._task_type} takes {most} arguments, not {len(args)}")
        named = dict(zip(self._positional, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InvalidInput(f"{self._task_type} got {min(twice)} twice")
        return named | kwargs

    def to_payload(self, arguments: Mapping[str, Any]) -> bytes:
        adapter = self.adapter
        try:
            checked = adapter.validator.validate_python(arguments)
            encoded = adapter.serializer.to_json(checked, by_alias=True, round_trip=True)
        except ValidationError as error:
            raise self._misfit(error) from None
        except ValueError as error:
            raise InvalidInput(f"{self._task_type}: payload must be JSON: {error}") from None
        return check_json(encoded, "payload")

    def from_payload(self, payload: bytes | Raw) -> dict[str, Any]:
        try:
            return self._read(payload)
        except ValidationError as error:
            raise self._misfit(error) from None

    def checked_payload(self, payload: Mapping[str, Any]) -> bytes:
        """For a payload that came as JSON, which is stored as it came."""
        encoded = write_json(payload, "payload")
        self.from_payload(encoded)
        return encoded

    def read_result(self, result: bytes) -> Any:
        try:
            return self._result_adapter.validate_json(result, by_name=True)
        except ValidationError as error:
            cause = explain(error, lambda place: f"result.{place}".rstrip("."))
            raise InvalidInput(f"{self._task_type} broke its return annotation: {cause}") from None

    def _misfit(self, error: ValidationError) -> InvalidInput:
        cause = explain(error, lambda place: f"payload.{place}".rstrip("."))
        return InvalidInput(f"{self._task_type}: {cause}")
