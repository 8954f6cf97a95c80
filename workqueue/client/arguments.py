"""A function's arguments as a payload, by its annotations."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from inspect import Parameter
from itertools import takewhile
from typing import (
    Annotated,
    Any,
    NamedTuple,
    Optional,
    Unpack,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import AfterValidator, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import WithJsonSchema

from workqueue.client.codec import Codec, Written, adapter_for, is_plain
from workqueue.client.parameters import read_hint, read_parameters
from workqueue.client.returns import Returns
from workqueue.client.structure import SetFields, restore_set_fields
from workqueue.errors import InvalidInput, SetupError
from workqueue.model.jsontext import show_json
from workqueue.model.text import digest
from workqueue.model.validation import explain


class _Reading(NamedTuple):
    """`notes` say what goes unchecked, or is no part of the payload."""

    codec: Codec
    signature: str
    positional: list[str]
    notes: list[str]


def _only_default(default: Any, value: Any) -> Any:
    if value is not default:
        raise ValueError("must be left out, since its type is not JSON")
    return value


def _is_json(hint: Any) -> bool:
    if hint is Any or is_plain(hint):
        return True
    try:
        adapter_for({"it": hint}).json_schema()
    except PydanticUserError:
        return False
    return True


class Arguments:
    """Annotations are read on first use, so they may name what is defined further down."""

    def __init__(self, task_type: str, function: Callable[..., Any]) -> None:
        self._task_type = task_type
        self._function = function
        parameters = read_parameters(function)
        for parameter in parameters.unnamed:
            raise SetupError(
                f"task {task_type}: {parameter} cannot be filled from a payload, "
                "whose arguments all have names"
            )
        self._defaults = {parameter.name: parameter.default for parameter in parameters.named}
        self.keeps_positions = bool(parameters.behind_wrapper) and parameters.takes_positions
        self._takes_any_name = parameters.catch_all is not None

    @cached_property
    def _reading(self) -> _Reading:
        parameters, notes = read_parameters(self._function), list[str]()
        required: dict[str, Any] = {}
        optional: dict[str, Any] = {}
        positional = []
        for parameter in parameters.named:
            name, default = parameter.name, parameter.default
            hint = read_hint(self._function, name, parameter.annotation, notes)
            has_default = default is not Parameter.empty
            is_supplied = not has_default and name in parameters.behind_wrapper
            if (has_default or is_supplied) and not _is_json(hint):
                notes.append(f"{name} is no part of the payload, since its type is not JSON")
                check = AfterValidator(partial(_only_default, default))
                optional[name] = Annotated[Any, check, WithJsonSchema(None)]
                if is_supplied:
                    continue
            elif isinstance(default, FieldInfo):
                required[name] = Annotated[_allowing(default.default, hint), default]
            elif has_default or (is_supplied and hint is Any):
                optional[name] = _allowing(default, hint)
            else:
                required[name] = hint
            if parameter.kind == Parameter.POSITIONAL_OR_KEYWORD:
                positional.append(name)
        rest = parameters.catch_all
        others = rest and read_hint(self._function, rest.name, rest.annotation, notes)
        if get_origin(others) is Unpack:
            (keywords,), others = get_args(others), None
            optional |= get_type_hints(keywords, include_extras=True)
            required |= {name: optional.pop(name) for name in sorted(keywords.__required_keys__)}
        codec, schema = self._checked_codec(required, optional, others)
        return _Reading(codec, digest(schema)[:8], positional, notes)

    def _checked_codec(
        self, required: dict[str, Any], optional: dict[str, Any], other_fields: Any
    ) -> tuple[Codec, str]:
        """With its JSON Schema."""
        try:
            codec = Codec(required, optional, other_fields)
            schema = show_json(codec.adapter.json_schema())
        except PydanticUserError as error:
            cause = error.message.partition(". ")[0]
            raise SetupError(
                f"task {self._task_type}: its arguments must be JSON: {cause}; "
                "give that one a default, to leave it out of the payload"
            ) from None
        if '"format": "password"' in schema:
            raise SetupError(
                f"task {self._task_type}: a Secret argument would be stored as asterisks; "
                "pass a name by which the handler can look the secret up"
            )
        return codec, schema

    @cached_property
    def returns(self) -> Returns:
        return Returns(self._function)

    @property
    def adapter(self) -> TypeAdapter[dict[str, Any]]:
        return self._reading.codec.adapter

    @property
    def notes(self) -> list[str]:
        """What the annotations leave unchecked, or out of the payload."""
        return self._reading.notes + self.returns.notes

    @property
    def signature(self) -> str:
        """The same for two versions of a function if they take the same payloads."""
        return self._reading.signature

    def has(self, name: str) -> bool:
        return self._takes_any_name or name in self._defaults

    def default_of(self, name: str) -> Any:
        default = self._defaults.get(name)
        return default.default if isinstance(default, FieldInfo) else default

    def by_name(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        positional = self._reading.positional
        if len(args) > len(positional):
            raise InvalidInput(
                f"{self._task_type} takes {len(positional)} positional arguments, not {len(args)}"
            )
        named = dict(zip(positional, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InvalidInput(f"{self._task_type} got {min(twice)} twice")
        return named | kwargs

    def take_positional(self, named: dict[str, Any], count: int) -> list[Any]:
        """Undoes by_name(), as far as this version of the function allows."""
        names = takewhile(named.__contains__, self._reading.positional[:count])
        return [named.pop(name) for name in names]

    def to_payload(self, arguments: Mapping[str, Any]) -> Written:
        try:
            written = self._reading.codec.write_arguments(arguments)
        except ValidationError as error:
            raise self._misfit(error) from None
        except InvalidInput as error:
            raise error.at(self._task_type) from None
        if written.change:
            raise InvalidInput(written.change).at(self._task_type)
        return written

    def from_payload(self, payload: bytes, set_fields: SetFields | None = None) -> dict[str, Any]:
        try:
            named = self._reading.codec.read(payload)
        except ValidationError as error:
            raise self._misfit(error) from None
        if set_fields:
            restore_set_fields(named, set_fields)
        return named

    def read_result(self, stored: bytes) -> Any:
        return self.returns.read(stored, self._task_type)

    def _misfit(self, error: ValidationError) -> InvalidInput:
        return InvalidInput(explain(error, self._reading.codec.locate)).at(self._task_type)


def _allowing(default: Any, hint: Any) -> Any:
    """`name: str = None` takes None."""
    return Optional[hint] if default is None and hint is not Any else hint  # noqa: UP045
