"""What a function returns, as JSON and back, by its annotation."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import PydanticUserError, ValidationError

from workqueue.client.codec import ResultCodec
from workqueue.client.parameters import read_hint, read_parameters
from workqueue.client.structure import restore_set_fields
from workqueue.errors import InvalidInput
from workqueue.model.validation import explain
from workqueue.store import ResultNote, join_result, split_result

_known: WeakKeyDictionary[Callable[..., Any], Returns] = WeakKeyDictionary()


@lru_cache(maxsize=256)
def _shared_codec(hint: Any, _spelling: str) -> ResultCodec:
    """Two unions are equal whatever their order, which matters to pydantic."""
    return ResultCodec(hint)


def _codec_for(hint: Any) -> ResultCodec:
    try:
        hash(hint)
    except TypeError:
        return ResultCodec(hint)
    return _shared_codec(hint, repr(hint))


class Returns:
    """`notes` say why results go unchecked, if they do."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.notes: list[str] = []
        is_class = isinstance(function, type)
        annotation = function if is_class else read_parameters(function).returns
        try:
            self._codec = _codec_for(read_hint(function, "its result", annotation, self.notes))
        except PydanticUserError:
            self._codec = _codec_for(Any)
            self.notes = ["its result is unchecked, since its type is not JSON"]

    @staticmethod
    def of(function: Callable[..., Any]) -> Returns:
        """For any callable. Reading a signature costs more than storing a step, so it is kept."""
        while isinstance(function, partial):
            function = function.func
        plain = function.__func__ if inspect.ismethod(function) else function
        if not inspect.isfunction(plain):
            return Returns(function)
        return _known.get(plain) or _known.setdefault(plain, Returns(function))

    def write(self, result: Any) -> bytes:
        """One that would change gets a note, which makes read() refuse it."""
        json, set_fields, change = self._codec.write_returned(
            list(result) if isinstance(result, Iterator) else result
        )
        return join_result(json, ResultNote(set_fields, change)) if set_fields or change else json

    def read(self, stored: bytes, subject: str) -> Any:
        json, note = split_result(stored)
        try:
            named = self._codec.read(json)
        except ValidationError as error:
            note.change = explain(error)
        if note.change:
            raise InvalidInput(f"{subject} broke its return annotation: {note.change}")
        if note.set_fields:
            restore_set_fields(named, note.set_fields)
        return named["result"]
