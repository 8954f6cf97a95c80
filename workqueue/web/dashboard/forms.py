"""Reading forms and query strings, whose fields are text and may be left blank."""

from collections.abc import Iterable, Mapping

from workqueue.model.validation import InputModel


def filled_in(given: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: text for name in names if (text := given.get(name, "").strip())}


def read_fields[Model: InputModel](model: type[Model], given: Mapping[str, str]) -> Model:
    """Other names are passed over, since mail and chat programs add their own to links."""
    return model.parse(filled_in(given, model.model_fields))


def as_query(fields: InputModel) -> dict[str, str]:
    return fields.model_dump(exclude_none=True)
