"""Annotations check and convert what goes to a handler, and what comes back."""

import asyncio
import json
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from pydantic import SecretStr

from tests.python.apps import typed as tasks
from tests.python.apps.typed import Attachment, Color, Customer, Loose, Note, OneWay, Strict, echo
from workqueue import InvalidInput, TaskFailed

pytestmark = pytest.mark.usefixtures("shared")

NOON = datetime(2030, 1, 31, 12, 0, 0, 123456, timezone(timedelta(hours=2)))
EVERY_BYTE = bytes(range(256))
ADA = Customer(fullName="Ada")
UNSCORED = Customer(fullName="A", score=math.nan)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int", 2**80),
        ("float", 0.1 + 0.2),
        ("str", 'NaN "é" \u2028 😀 \0'),
        ("bytes", EVERY_BYTE),
        ("datetime", NOON),
        ("datetime", NOON.replace(tzinfo=None)),
        ("date", date(2030, 1, 31)),
        ("timedelta", timedelta(days=400, microseconds=1)),
        ("decimal", Decimal("19.90")),
        ("uuid", UUID(int=7)),
        ("enum", Color.RED),
        ("literal", "b"),
        ("tuple", (1, "a")),
        ("set", {1, 2}),
        ("int_keys", {1: [], 2: [0.5]}),
        ("optional", None),
        ("model", ADA),
        ("models", [ADA]),
        ("loose", Loose(anything=[None, "*****", {"a": 1}])),
        ("one_way", OneWay(written=1, Read=2)),
        ("strict", Strict(at=NOON.astimezone(UTC), pair=(1, 2))),
        ("model_bytes", Note(text="café".encode())),
        ("dataclass", Attachment("a.bin", EVERY_BYTE)),
    ],
)
def test_a_value_reaches_the_handler_and_comes_back_as_itself(kind, value):
    returned, type_in_handler = echo[kind].enqueue(value).result(20)

    assert (returned, type(returned)) == (value, type(value))
    assert type_in_handler == type(value).__name__


def test_values_go_to_a_child_process_and_back():
    handle = tasks.in_child.enqueue(Attachment("a", EVERY_BYTE), tasks.DefinedLater("b"))

    assert handle.result(30) == Attachment("b", EVERY_BYTE[::-1])


def test_bytes_arrive_whole_when_enqueued_by_type_name(shared):
    for app in (tasks.wq, shared.wq):
        handle = app.enqueue("echo_bytes", {"value": b"abcd"})

        assert handle.result(20) == ["YWJjZA==", "bytes"]


def test_positional_arguments_are_stored_by_name_and_defaults_are_left_to_the_worker():
    handle = tasks.invoice.enqueue(7)

    assert handle.result(20) == [7, "nobody", 1]
    assert "to" not in handle.get().payload
    assert tasks.invoice.enqueue("8", "a@example.com", copies=2).get().payload == {
        "order_id": 8,
        "to": "a@example.com",
        "copies": 2,
    }


def test_aliases_are_the_names_in_json(shared):
    assert tasks.mail.enqueue(sender="a").get().payload == {"from": "a"}
    assert echo["model"].enqueue(ADA).get().payload == {"value": {"fullName": "Ada", "score": None}}
    assert shared.wq.enqueue("mail", {"from": "b"}).result(20) == "b"


def test_an_argument_without_an_annotation_arrives_as_json():
    value = {"big": 2**80, "empty": [[], {}], "day": date(2030, 1, 31), "pair": (1, 2)}

    assert tasks.untyped.enqueue(value).result(20) == {**value, "day": "2030-01-31", "pair": [1, 2]}


def test_the_annotation_of_other_keywords_applies_to_each():
    assert tasks.deadlines.enqueue(draft=date(2030, 1, 31)).result(20) == ["Thursday"]


def test_arguments_may_have_the_names_of_options_and_of_enqueues_own_parameters():
    named = {"self": 1, "func": 2, "args": 3, "timeout": 4}

    assert tasks.awkward_names.enqueue(**named).result(20) == 10
    assert asyncio.run(tasks.awkward_names.aenqueue(**named)).result(20) == 10


@pytest.mark.parametrize(
    ("enqueue", "cause"),
    [
        (lambda: tasks.invoice.enqueue(), "invoice: payload.order_id is required"),
        (lambda: tasks.invoice.enqueue("seven"), r"invoice: payload.order_id must be .* 'seven'"),
        (lambda: tasks.invoice.enqueue(7, cc="x"), "payload.cc is not expected"),
        (lambda: tasks.invoice.enqueue(7, copies=0), "payload.copies must be greater"),
        (lambda: tasks.invoice.enqueue(7, "a", 2), "takes 2 positional arguments, not 3"),
        (lambda: tasks.invoice.enqueue(7, order_id=7), "got order_id twice"),
        (lambda: tasks.deadlines.enqueue(draft="soon"), "payload.draft must be a valid date"),
        (lambda: echo["models"].enqueue([ADA, {}]), r"payload.value\[1\].fullName is required"),
        (lambda: echo["float"].enqueue(math.nan), "echo_float: payload.value is NaN"),
        (lambda: tasks.untyped.enqueue([math.inf]), r"payload.value\[0\] is NaN or infinite"),
        (lambda: echo["model"].enqueue(UNSCORED), "payload.value.score is NaN"),
        (lambda: tasks.measure.enqueue(date.min, {"a": math.nan}), "payload.readings.a is NaN"),
        (lambda: tasks.untyped.enqueue((UNSCORED,)), r"payload.value\[0\].score is NaN"),
        (lambda: tasks.wq.enqueue("job", {"who": UNSCORED}), "payload.who.score is NaN"),
        (lambda: echo["loose"].enqueue(Loose(anything=math.inf)), "value.anything is NaN"),
        (lambda: echo["loose"].enqueue(Loose(anything=SecretStr("x"))), "anything is a Secret"),
        (lambda: tasks.wq.enqueue("job", {"key": SecretStr("x")}), "payload.key is a Secret"),
        (
            lambda: tasks.untyped.enqueue(object()),
            "untyped: payload cannot be written as JSON.*object",
        ),
        (lambda: echo["str"].enqueue("\ud800"), "echo_str: payload"),
        (
            lambda: echo["model_bytes"].enqueue(Note(text=b"\xff")),
            "payload cannot be written as JSON.*utf-8",
        ),
        (lambda: echo["str"].enqueue("x" * 2**20), "the limit is 1 MiB"),
        (lambda: tasks.wq.enqueue("invoice", {"order_id": []}), "payload.order_id must be"),
        (lambda: tasks.invoice.options(delay=-1), "delay must be"),
        (lambda: tasks.invoice.options(dealy=1), "did you mean 'delay'"),
        (lambda: tasks.invoice.options(run_at=datetime(2030, 1, 1)), "must have an offset"),
    ],
)
def test_what_does_not_fit_is_refused_at_enqueue(enqueue, cause):
    with pytest.raises(InvalidInput, match=cause):
        enqueue()


def test_one_misfit_keeps_a_whole_batch_out(shared):
    batch = tasks.invoice.options(queue="batch")

    with pytest.raises(InvalidInput, match=r"tasks\[1500\]: invoice: payload.order_id"):
        batch.enqueue_many([{"order_id": n} for n in range(1500)] + [{"order_id": None}])

    assert shared.wq.admin.tasks(queue="batch").tasks == []


def test_a_misfit_that_the_worker_finds_fails_once_its_retries_are_used(shared):
    bare = {"id": "misfit", "type": "invoice", "payload": {"order_id": "seven"}}
    shared.server.client.rpush("task_queue", json.dumps(bare | {"retries": 2, "backoff": 0.01}))
    shared.running.says("Task misfit (invoice) failed")

    with pytest.raises(TaskFailed, match=r"payload\.order_id must be a whole number"):
        shared.wq.handle("misfit").result(20)
    assert len(shared.wq.admin.get("misfit").attempts) == 3
