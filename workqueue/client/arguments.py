"""A function's arguments and result as JSON, checked and converted by its annotations."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired, TypedDict, get_type_hints

from msgspec import Raw
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic_core import CoreConfig, SchemaSerializer

from workqueue.errors import InvalidInput, SetupError
from workqueue.model.jsontext import show_json, write_json
from workqueue.model.text import digest
from workqueue.model.validation import explain

_KIND = inspect.Parameter
# NaN is written as it is, to be found and refused; pydantic's own way is to write null.
_WRITING = CoreConfig(ser_json_bytes="base64", ser_json_inf_nan="constants")

Adapter = TypeAdapter[dict[str, Any]]


def _adapter_for(fields: dict[str, Any], other_fields: Any = None) -> Adapter:
    """`other_fields` is the annotation for names that are not in `fields`, if they are allowed."""
    extras = {"extra_items": other_fields} if other_fields else {}
    payload_type = TypedDict("Payload", fields, **extras)  # type: ignore[misc]
    config = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64", validate_by_name=True)
    config["extra"] = "allow" if other_fields else "forbid"
    adapter: TypeAdapter[Any] = TypeAdapter(with_config(config)(payload_type))
    return adapter


def _has_one_way_alias(schema: Any) -> bool:
    if isinstance(schema, dict):
        alias = schema.get("serialization_alias")
        if isinstance(alias, str) and alias != schema.get("validation_alias"):
            return True
        schema = list(schema.values())
    return isinstance(schema, list | tuple) and any(map(_has_one_way_alias, schema))


def _simplifier(adapter: Adapter) -> Callable[[Any], Any]:
    """Gives dicts and lists that the adapter can read back.

    Going straight to JSON would let a model write NaN as null, unnoticed.
    """
    return partial(
        SchemaSerializer(adapter.core_schema, _WRITING).to_python,
        mode="json",
        by_alias=not _has_one_way_alias(adapter.core_schema),
        round_trip=True,
        warnings=False,
    )


class Arguments:
    """Annotations are read on first use, so they may name what is defined further down."""

    def __init__(self, task_type: str, function: Callable[..., Any]) -> None:
        self._task_type = task_type
        self._function = function
        self._schema = ""
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = list(signature.parameters.values())
        for parameter in parameters:
            if parameter.kind in (_KIND.POSITIONAL_ONLY, _KIND.VAR_POSITIONAL):
                raise SetupError(
                    f"task {task_type}: {parameter} cannot be filled from a payload, "
                    "whose arguments all have names"
                )
        self._named = [parameter for parameter in parameters if parameter.kind != _KIND.VAR_KEYWORD]
        self._catch_all = next((p.name for p in parameters if p.kind == _KIND.VAR_KEYWORD), None)
        self._positional = [p.name for p in parameters if p.kind == _KIND.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            hints = get_type_hints(self._function, include_extras=True)
        except NameError as error:
            raise SetupError(
                f"task {self._task_type}: cannot read its annotations: {error}"
            ) from None
        for parameter in self._named:
            if isinstance(parameter.default, FieldInfo):
                hints[parameter.name] = Annotated[hints.get(parameter.name, Any), parameter.default]
        return hints

    @cached_property
    def adapter(self) -> Adapter:
        fields: dict[str, Any] = {}
        for parameter in self._named:
            hint, default = self._hints.get(parameter.name, Any), parameter.default
            has_plain_default = default is not _KIND.empty and not isinstance(default, FieldInfo)
            fields[parameter.name] = NotRequired[hint] if has_plain_default else hint
        try:
            adapter = _adapter_for(
                fields, self._catch_all and self._hints.get(self._catch_all, Any)
            )
            self._schema = show_json(adapter.json_schema())
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise SetupError(
                f"task {self._task_type}: its arguments must be JSON: {cause}"
            ) from None
        if '"writeOnly": true' in self._schema:
            raise SetupError(
                f"task {self._task_type}: a Secret argument would be stored as asterisks; "
                "pass a name by which the handler can look the secret up"
            )
        return adapter

    @cached_property
    def signature(self) -> str:
        """The same for two versions of a function if they take the same payloads."""
        _ = self.adapter
        return digest(self._schema)[:8]

    @cached_property
    def _simplify(self) -> Callable[[Any], Any]:
        return _simplifier(self.adapter)

    @cached_property
    def _result_adapter(self) -> Adapter:
        try:
            return _adapter_for({"result": self._hints.get("return", Any)})
        except PydanticUserError:
            return _adapter_for({"result": Any})

    @cached_property
    def _simplify_result(self) -> Callable[[Any], Any]:
        simplify = _simplifier(self._result_adapter)
        return lambda result: simplify({"result": result})["result"]

    def has(self, name: str) -> bool:
        return bool(self._catch_all) or any(parameter.name == name for parameter in self._named)

    def by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) > len(self._positional):
            most = len(self._positional)
            raise InvalidInput(
                f"{self._task_type} takes {most} positional arguments, not {len(args)}"
            )
        named = dict(zip(self._positional, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InvalidInput(f"{self._task_type} got {min(twice)} twice")
        return named | kwargs

    def to_payload(self, arguments: Mapping[str, Any]) -> bytes:
        try:
            checked = self.adapter.validator.validate_python(arguments, by_name=True)
            return write_json(checked, "payload", self._simplify)
        except ValidationError as error:
            raise self._misfit(error) from None
        except InvalidInput as error:
            raise error.at(self._task_type) from None

    def from_payload(self, payload: bytes | Raw) -> dict[str, Any]:
        try:
            named: dict[str, Any] = self.adapter.validator.validate_json(
                bytes(payload), by_name=True
            )
            return named
        except ValidationError as error:
            raise self._misfit(error) from None

    def checked_payload(self, payload: Mapping[str, Any]) -> bytes:
        """For a payload that came as JSON, which is stored as it came."""
        encoded = write_json(payload, "payload")
        self.from_payload(encoded)
        return encoded

    def write_result(self, result: Any) -> bytes:
        return write_json(result, "the result", self._simplify_result)

    def read_result(self, result: bytes) -> Any:
        try:
            named = self._result_adapter.validate_json(b'{"result":%b}' % result, by_name=True)
        except ValidationError as error:
            cause = explain(error)
            raise InvalidInput(f"{self._task_type} broke its return annotation: {cause}") from None
        return named["result"]

    def _misfit(self, error: ValidationError) -> InvalidInput:
        cause = explain(error, lambda location: f"payload.{location}".rstrip("."))
        return InvalidInput(f"{self._task_type}: {cause}")
