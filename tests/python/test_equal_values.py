"""An annotated value arrives equal to its validated value, or it is refused by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, PrivateAttr, TypeAdapter, create_model

from workqueue import InvalidInput, WorkQueue, current_task
from workqueue.testing import FakeQueue


class Color(Enum):
    RED = "red"


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    tags: list[str] = Field(default_factory=list)
    token: UUID = Field(default_factory=uuid4)


class SignedPatch(Patch):
    author: str


class LoosePatch(BaseModel):
    name: str = None
    email: str | None = None
    token: UUID = Field(default_factory=uuid4)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


@dataclass
class Point:
    x: int
    label: str = None


@dataclass
class Pixel(Point):
    color: str = "red"


@dataclass
class Square:
    side: int
    area: int = field(init=False)

    def __post_init__(self):
        self.area = self.side**2


class Tag(BaseModel, frozen=True):
    name: str
    note: str | None = None


class Entity(BaseModel):
    id: int

    def __eq__(self, other):
        return self.id == other.id


class Admin(Entity):
    role: str = "admin"


class Stamped(BaseModel):
    _made: UUID = PrivateAttr(default_factory=uuid4)


class Named(TypedDict):
    name: str


def echo_for(app, annotation, received):
    @app.task(retries=0)
    def echo(value: annotation) -> annotation:
        received.append(value)
        return value

    return echo


def set_fields(value):
    return TypeAdapter(Any).dump_python(value, exclude_unset=True)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Patch, Patch(name="Ann")),
        (Patch, Patch(email=None)),
        (dict[int, list[Patch | None]], {7: [None, Patch(tags=[])], 8: [Patch()]}),
        (LoosePatch, LoosePatch(email=None)),
        (Annotated[Cat | Dog, Field(discriminator="kind")], Dog()),
        (Patch | SignedPatch, SignedPatch(author="Ann")),
        (Point, Point(1)),
        (Square, Square(3)),
        (Iterable[Patch], [Patch(name="Ann")]),
        (str | bytes, "hello"),
        (datetime, datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1)),
    ],
)
def test_it_arrives_and_comes_back_with_the_same_fields_set(app, queue, annotation, value):
    received = []
    handle = echo_for(app, annotation, received).enqueue(value)
    queue.drain()

    for arrived in (received[0], handle.result(0)):
        if isinstance(value, datetime):
            assert arrived.isoformat() == value.isoformat()
        else:
            assert (arrived, set_fields(arrived)) == (value, set_fields(value))


def test_a_partial_model_stays_partial_when_enqueued_by_type_name(app, queue):
    received = []
    echo_for(app, Patch, received)
    handle = app.enqueue("echo", {"value": Patch(name="Ann")})
    child = app.task(name="child")(lambda: current_task().parents).options(depends_on=[handle])
    parents = child.enqueue()
    queue.drain()

    assert received[0].model_dump(exclude_unset=True) == {"name": "Ann"}
    whole = received[0].model_dump(mode="json")
    assert [handle.result(0), handle.get().result, *parents.result(0)] == [whole] * 3


def test_the_models_in_a_set_keep_their_unset_fields(app, queue):
    received = []
    echo_for(app, set[Tag], received).enqueue({Tag(name="a"), Tag(name="b", note=None)})
    queue.drain()

    found = {tag.name: tag.model_fields_set for tag in received[0]}
    assert found == {"a": {"name"}, "b": {"name", "note"}}


def test_what_a_model_or_a_typed_dict_would_leave_out_is_named(app, queue):
    @app.task
    def make() -> Named:
        return {"name": "Ann", "age": 7}

    handle = make.enqueue()
    queue.drain()

    with pytest.raises(InvalidInput, match=r"result\.age is not expected"):
        handle.result(0)
    with pytest.raises(InvalidInput, match=r"payload\.value\._made is private"):
        echo_for(app, Stamped, []).enqueue(Stamped())


CHANGING = [
    (list[Entity], [Admin(id=1)], r"\[0\] has the type Admin but would arrive as Entity"),
    (Iterable[str | bytes], [b"a"], r"\[0\] has the type bytes but would arrive as str"),
    (Patch, SignedPatch(author="Ann"), " has the type SignedPatch but would arrive as Patch"),
    (list[Point], [Pixel(1, "a")], r"\[0\] has the type Pixel but would arrive as Point"),
    (str | bytes, b"hello", " has the type bytes but would arrive as str"),
    (str | date, date(2030, 1, 31), " has the type date but would arrive as str"),
    (dict, {"at": (1, 2)}, ".at has the type tuple but would arrive as list"),
    (dict, {1: "a"}, " has the type int but would arrive as str"),
]


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        *CHANGING,
        (Annotated[int, AfterValidator(lambda n: n + 1)], 1, " is 2 but would arrive as 3"),
    ],
)
def test_an_argument_that_would_change_is_refused(app, queue, annotation, value, cause):
    with pytest.raises(InvalidInput, match=f"echo: .*payload.value{cause}: (convert|give) it"):
        echo_for(app, annotation, []).enqueue(value)

    assert queue.tasks() == []


def nested(levels):
    return {"in": nested(levels - 1)} if levels else None


def test_plain_json_is_held_to_the_same_limits(app, queue):
    echo, itself = echo_for(app, dict[str, Any], []), {}
    itself["a"] = itself["b"] = itself
    refused = {
        "nested more than 64": nested(64),
        "cannot be written as JSON": itself,
        r"value\.a\[0\] is NaN": {"a": [float("nan")]},
        "the limit is 1 MiB": {"a": "x" * 2**20},
        "number out of range": {"a": 10**4300},
        "half of a surrogate pair": {"\ud800": 1},
    }

    for cause, value in refused.items():
        with pytest.raises(InvalidInput, match=cause):
            echo.enqueue(value)
    handle = echo.enqueue(nested(63))
    queue.drain()

    assert handle.result(0) == nested(63)


@pytest.mark.parametrize("annotation", [int, int | dict[str, Any]])
def test_what_passes_only_until_it_is_json_is_refused_at_once(app, queue, annotation):
    with pytest.raises(InvalidInput, match=r"payload\.value.* must be a whole number"):
        echo_for(app, annotation, []).enqueue(Color.RED)


def test_a_result_with_too_many_digits_fails_its_task_and_spoils_no_listing(app, queue):
    app.task(name="power")(lambda: 10**4300).enqueue()
    queue.drain()

    (task,) = queue.tasks(state="failed")
    assert "number out of range" in task.error


def test_a_number_too_large_for_a_float_does_not_arrive_as_infinity(app, queue):
    echo_for(app, float, [])

    with pytest.raises(InvalidInput, match=r"payload\.value must be a valid number"):
        app.enqueue("echo", {"value": 10**400})


@pytest.mark.parametrize(("annotation", "value", "cause"), CHANGING)
def test_a_result_that_would_change_completes_but_is_not_passed_off(
    app, queue, annotation, value, cause
):
    @app.task
    def make() -> annotation:
        return value

    handle = make.enqueue()
    queue.drain()

    assert handle.get().state == "completed"
    with pytest.raises(InvalidInput, match=f"make broke its return annotation: .*result{cause}"):
        handle.result(0)


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, numpy.int64(7), 7),
        (bool, numpy.bool_(True), True),
        (list[float], numpy.array([0.5], numpy.float32), [0.5]),
        (dict, {"mean": numpy.float32(0.5), "any": None}, {"mean": 0.5, "any": None}),
        (Any, {"rows": numpy.arange(2)}, {"rows": [0, 1]}),
        (dict[str, Any], {b"name": "Ann"}, {"name": "Ann"}),
        (Point, {"x": "1", "label": "a"}, Point(1, "a")),
        (Sequence[int] | None, (1, 2), [1, 2]),
        (list[date], iter([date.min]), [date.min]),
    ],
)
def test_a_result_comes_back_as_its_validated_value(app, queue, annotation, value, expected):
    @app.task(retries=0)
    def make() -> annotation:
        return value

    handle = make.enqueue()
    queue.drain()

    assert handle.result(0) == expected


LEAVES = [
    (int, st.integers()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (bool, st.booleans()),
    (str, st.text(max_size=5) | st.sampled_from(["1", "red", "2030-01-31", "aGk="])),
    (bytes, st.binary(max_size=5)),
    (date, st.dates()),
    (datetime, st.datetimes()),
    (timedelta, st.timedeltas(timedelta(-999), timedelta(999))),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False, places=2)),
    (UUID, st.uuids()),
    (Color, st.sampled_from(Color)),
]


def model_of(required, optional):
    model = create_model("Model", a=required[0], b=(optional[0] | None, None))
    heir = create_model("Heir", __base__=model, c=(int, 1))
    fields = st.fixed_dictionaries({"a": required[1]}, optional={"b": st.none() | optional[1]})
    classes = st.sampled_from([model, model, model, heir])
    return model, st.builds(lambda kind, named: kind(**named), classes, fields)


def dataclass_of(part):
    kind = make_dataclass("Record", [("a", part[0]), ("b", int | None, None)])
    return kind, st.builds(kind, part[1], st.none() | st.integers())


def containers_of(parts):
    """Each is an annotation, with a strategy for its values."""
    return st.one_of(
        st.builds(lambda it: (list[it[0]], st.lists(it[1], max_size=2)), parts),
        st.builds(lambda a, b: (tuple[a[0], b[0]], st.tuples(a[1], b[1])), parts, parts),
        st.builds(lambda a, b: (a[0] | b[0], a[1] | b[1]), parts, parts),
        st.builds(lambda it: (it[0] | None, it[1] | st.none()), parts),
        st.builds(lambda it: (dict[str, Any], st.fixed_dictionaries({"a": it[1]})), parts),
        st.builds(
            lambda key, it: (dict[key[0], it[0]], st.dictionaries(key[1], it[1], max_size=2)),
            st.sampled_from(LEAVES),
            parts,
        ),
        st.builds(model_of, parts, parts),
        st.builds(dataclass_of, parts),
    )


@pytest.mark.slow
def test_any_nesting_arrives_equal_or_is_refused():
    app, sent, received, refused = WorkQueue(), {}, {}, []

    @settings(max_examples=250, derandomize=True, database=None, deadline=None)
    @given(st.recursive(st.sampled_from(LEAVES), containers_of, max_leaves=5), st.data())
    def enqueue(kind, data):
        annotation, value = kind[0], data.draw(kind[1])

        @app.task(name=str(len(app.registry.handlers)), retries=0)
        def echo(value: annotation) -> annotation:
            received[current_task().id] = value
            return value

        try:
            sent[echo.enqueue(value)] = TypeAdapter(annotation).validate_python(value)
        except InvalidInput as error:
            assert "payload" in str(error)
            refused.append(value)

    with FakeQueue(app) as queue:
        enqueue()
        queue.drain()

        for handle, valid in sent.items():
            for arrived in (received[handle.id], handle.result(0)):
                assert (arrived, set_fields(arrived)) == (valid, set_fields(valid))
    assert len(sent) > 2 * len(refused) > 0
