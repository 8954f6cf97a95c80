"""Named values as JSON, converted by their annotations so that they come back equal."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from functools import partial
from types import NoneType
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NotRequired,
    TypedDict,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, with_config
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic_core import CoreConfig, SchemaSerializer, SchemaValidator

from workqueue.client.structure import SetFields, find_change, find_set_fields
from workqueue.model.jsontext import (
    is_plain_json,
    load_json,
    unwrap_array,
    write_json,
    write_plain_json,
)
from workqueue.model.validation import explain

# NaN is written as it is, to be found and refused; pydantic's own way is to write null.
_WRITING = CoreConfig(ser_json_bytes="base64", ser_json_inf_nan="constants")
# A default need not fit its field, as in `name: str = None`. Such a field must be left out.
_SPARSE_FORMS = ("exclude_unset", "exclude_none")


class Written(NamedTuple):
    """`change` words how the value would differ when it is read back, if it would."""

    json: bytes
    set_fields: SetFields | None = None
    change: str | None = None


def is_plain(hint: Any, *others: Any) -> bool:
    """Whether every valid value is JSON as it stands, apart from what `others` annotate."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is dict and parts[:1] != (str,):
        return False
    if origin in (list, dict, Union) and parts:
        return all(is_plain(part, *others) for part in parts)
    return hint in (str, int, float, bool, NoneType, *others)


def _converts_nothing(hint: Any) -> bool:
    """Whether a value that is JSON already is written, and read back, as it stands."""
    return is_plain(hint, Any, object, dict, list)


def _is_untyped(hint: Any) -> bool:
    if get_origin(hint) is Annotated:
        return _is_untyped(hint.__origin__)
    if isinstance(hint, TypeVar):
        return not (hint.__bound__ or hint.__constraints__)
    return hint in (Any, object) or (get_origin(hint) is Union and Any in get_args(hint))


def _may_change(hint: Any) -> bool:
    """A value with no type is not held to anything: it arrives in its JSON form."""
    return not (_is_untyped(hint) or is_plain(hint))


def _schema_nodes(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from _schema_nodes(part)


def _has_one_way_alias(node: dict[str, Any]) -> bool:
    alias = node.get("serialization_alias")
    return isinstance(alias, str) and alias != node.get("validation_alias")


def _has_derived_field(node: dict[str, Any]) -> bool:
    """A dataclass writes a field that has init=False, and would then refuse to read it."""
    kind = node.get("cls") if node.get("type") == "dataclass" else None
    if kind is None or is_pydantic_dataclass(kind):
        return False
    return not all(each.init for each in fields(kind))


def adapter_for(hints: dict[str, Any], other_fields: Any = None) -> TypeAdapter[dict[str, Any]]:
    """`other_fields` is the annotation for names that are not in `hints`, if they are allowed."""
    extras = {"extra_items": other_fields} if other_fields else {}
    payload_type = TypedDict("Payload", hints, **extras)  # type: ignore[misc]
    config = ConfigDict(val_json_bytes="base64", ser_json_bytes="base64", validate_by_name=True)
    config["extra"] = "allow" if other_fields else "forbid"
    adapter: TypeAdapter[Any] = TypeAdapter(with_config(config)(payload_type))
    return adapter


class Codec:
    """What does not fit raises pydantic's ValidationError."""

    def __init__(
        self, required: dict[str, Any], optional: dict[str, Any], other_fields: Any = None
    ) -> None:
        hints = required | {name: NotRequired[hint] for name, hint in optional.items()}
        self.adapter = adapter_for(hints, other_fields)
        nodes = list(_schema_nodes(self.adapter.core_schema))
        for node in filter(_has_derived_field, nodes):
            node["config"] = node.get("config", {}) | {"extra_fields_behavior": "ignore"}
        self._validator = SchemaValidator(self.adapter.core_schema)
        self.validate = partial(self._validator.validate_python, by_name=True)
        models = [node["cls"] for node in nodes if node.get("type") == "model"]
        self._has_models = bool(models)
        self._trusts_eq = all(model.__eq__ is BaseModel.__eq__ for model in models)
        # Going straight to JSON would let a model write NaN as null, unnoticed.
        self._simplify = partial(
            SchemaSerializer(self.adapter.core_schema, _WRITING).to_python,
            mode="json",
            by_alias=not any(map(_has_one_way_alias, nodes)),
            round_trip=True,
            warnings=False,
            fallback=unwrap_array,
        )
        self._may_change = {name: _may_change(hint) for name, hint in (required | optional).items()}
        self._others_may_change = other_fields is not None and _may_change(other_fields)
        every_hint = [*required.values(), *optional.values(), other_fields or Any]
        self._converts_nothing = all(map(_converts_nothing, every_hint))

    def read(self, json: bytes) -> dict[str, Any]:
        # validate_json() would parse it into a tree of its own first, which takes twice as long.
        named: dict[str, Any] = (
            self.validate(load_json(json))
            if self._converts_nothing
            else self._validator.validate_json(json, by_name=True)
        )
        return named

    def encode(self, named: Mapping[str, Any], **form: Any) -> bytes:
        return write_json(named, "payload", partial(self._simplify, **form))

    def write_arguments(self, given: Mapping[str, Any]) -> Written:
        """The JSON is read back, unless nothing can have changed."""
        valid = self.validate(given)
        if self._converts_nothing and is_plain_json(given):
            return Written(write_plain_json(valid, "payload"))
        return self._write_and_read_back(valid)

    def _write_and_read_back(self, valid: Mapping[str, Any]) -> Written:
        whole = self.encode(valid)
        if (change := self.find_change(valid, whole)) is None:
            return Written(whole, find_set_fields(valid) if self._has_models else None)
        for form in _SPARSE_FORMS:
            sparse = self.encode(valid, **{form: True})
            if self.find_change(valid, sparse) is None:
                return Written(sparse, find_set_fields(valid, of_every_model=True))
        return Written(whole, None, change)

    def find_change(self, named: Mapping[str, Any], json: bytes) -> str | None:
        try:
            arrived = self.read(json)
        except ValidationError as error:
            cause = explain(error, self.locate)
            return f"{cause}, once it has been JSON: give it a type that JSON holds whole"
        for name, value in named.items():
            if name not in arrived:
                return f"{self.locate(name)} would not arrive: give it a type that JSON holds"
            if self._may_change.get(name, self._others_may_change) and (
                change := find_change(
                    value, arrived[name], self.locate(name), trusts_eq=self._trusts_eq
                )
            ):
                return change
        return None

    def locate(self, name: str) -> str:
        return f"payload.{name}".rstrip(".")


class ResultCodec(Codec):
    """Its one value is named `result`, and its JSON is that value's alone."""

    def __init__(self, hint: Any) -> None:
        super().__init__({"result": hint}, {})

    def read(self, json: bytes) -> dict[str, Any]:
        return super().read(b'{"result":%b}' % json)

    def encode(self, named: Mapping[str, Any], **form: Any) -> bytes:
        def simplify(result: Any) -> Any:
            return self._simplify({"result": result}, **form).get("result")

        return write_json(named["result"], "the result", simplify)

    def locate(self, name: str) -> str:
        return name

    def write_returned(self, result: Any) -> Written:
        """As the handler gave it, where that reads back as its validated value."""
        if self._converts_nothing and is_plain_json(result):
            return Written(write_plain_json(result, "the result"))
        named = {"result": result}
        json = self.encode(named)
        if not self._may_change["result"]:
            return Written(json)
        if self.find_change(named, json) is not None:
            try:
                named = self.validate(named)
            except ValidationError as error:
                # Its reader finds any misfit for itself, but for keys that the JSON has left out.
                has_extras = any(each["type"] == "extra_forbidden" for each in error.errors())
                return Written(json, None, explain(error) if has_extras else None)
            if self.find_change(named, json) is not None:
                return self._write_and_read_back(named)
        return Written(json, find_set_fields(named) if self._has_models else None)
