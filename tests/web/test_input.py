"""Input as people send it, to both ways of enqueueing one task."""

import json
import socket

import pytest

from tests.web.calls import TASKS, count, look_up, ok, refusal

MIB = 1024 * 1024
CLEAN = '{"type": "job", "retries": 3, "payload": {"Name": "Zoë"}}'


@pytest.fixture(params=["/enqueue", TASKS])
def post(request, api):
    return lambda body, **options: api.post(request.param, content=body, **options)


def stored(api, reply):
    assert reply.is_success, reply.text
    return look_up(api, reply.json()["id"])


def nested(levels):
    return '{"type": "job", "payload": ' + '{"a": ' * levels + "1" + "}" * levels + "}"


def of_size(size):
    frame = b'{"type": "job", "payload": {"a": "%b"}}'
    return frame % (b"x" * (size - len(frame) + 2))


def in_chunks(body, size=65536):
    return (body[start : start + size] for start in range(0, len(body), size))


@pytest.mark.parametrize(
    "body",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "\r\n" + CLEAN.replace(", ", ",\r\n\t") + "\r\n\r\n",
        CLEAN.replace("retries", "Retries").replace("type", "TYPE").replace("payload", "Payload"),
        CLEAN.replace("3", '"3"'),
        CLEAN.replace("3", '" 03.0 "'),
        CLEAN.replace("3", "3.0"),
        CLEAN[:-1] + ', "id": null, "queue": null, "delay": null, "Run_At": null}',
    ],
)
def test_these_all_give_the_clean_result(api, post, body):
    task = stored(api, post(body))

    assert (task["type"], task["retries"], task["payload"]) == ("job", 3, {"Name": "Zoë"})
    assert (task["queue"], task["state"]) == ("default", "pending")


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "text/plain", "multipart/form-data"]
)
def test_the_content_type_does_not_matter(api, post, content_type):
    assert stored(api, post(CLEAN, headers={"Content-Type": content_type}))["retries"] == 3


def test_null_is_a_field_left_out(api, post):
    task = stored(api, post('{"type": "job", "retries": null, "payload": null}'))

    assert (task["retries"], task["payload"]) == (0, {})


def test_a_payload_comes_back_unchanged(api, post):
    payload = {
        "z": 2**200,
        "y": -(2**64),
        "a": [],
        "b": {},
        "": None,
        "é": "日本\0🙂 NaN",
        "f": 0.1,
    }
    task = stored(api, post(json.dumps({"type": "é\n/ ", "payload": payload, "metadata": payload})))

    assert list(task["payload"].items()) == list(task["metadata"].items()) == list(payload.items())
    assert task["type"] == "é\n/ "


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "the body is empty"),
        ('{"type":\n}', "line 2 column 1"),
        ("{'type': 'job'}", "line 1 column 2"),
        ("type=job", "not valid JSON"),
        ('{"type": "é"}'.encode("cp1252"), "not UTF-8 text: see byte 10"),
        ("[]", "must be a JSON object"),
        ("null", "must be a JSON object"),
        ("{}", "type is required"),
        ('{"type": null}', "type is required"),
        ('{"type": ""}', "type must not be empty"),
        ('{"type": " \\t"}', "type must not be empty"),
        ('{"type": 7}', "type must be a valid string"),
        ('{"type": "\\ud800"}', "half of a surrogate pair at line 1 column 17"),
        (json.dumps({"type": "x" * 501}), "type must have at most 500"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(api, post, body, cause):
    assert cause in refusal(post(body))
    assert count(api) == 0


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ('"retires": 3', "unknown field 'retires'; did you mean 'retries'?"),
        ('"\\ud800": 3', "half of a surrogate pair"),
        ('"retries": 1, "Retries": 2', "retries is given twice"),
        ('"retries": -1', "retries must be greater than or equal to 0"),
        ('"retries": "-1"', "retries must be greater than or equal to 0"),
        ('"retries": 1.5', "retries must be a whole number"),
        ('"retries": "three"', "retries must be a number"),
        ('"retries": "1_0"', "retries must be a number"),
        ('"retries": "+3"', "retries must be a number"),
        ('"delay": "3."', "delay must be a number"),
        ('"delay": "1e999"', "delay must be a finite number"),
        ('"retries": true', "retries must be a number"),
        ('"retries": [3]', "retries must be a whole number"),
        ('"retries": NaN', "retries must be a finite number"),
        ('"retries": 1e30', "retries"),
        ('"payload": []', "payload must be a JSON object"),
        ('"payload": "{}"', "payload must be a JSON object"),
        ('"payload": {"a": [1, NaN]}', "payload.a[1] is NaN or infinite"),
        ('"payload": {"a": -1e999}', "payload.a is NaN or infinite"),
        ('"payload": {"a": "\\ud800"}', "half of a surrogate pair"),
        ('"payload": {"\\ud800": 1}', "half of a surrogate pair"),
        ('"payload": {"a": ' + "9" * 5000 + "}", "a number with too many digits"),
        ('"payload": {"a": -' + "9" * 4300 + "}", "a number with too many digits"),
        ('"metadata": {"a": Infinity}', "metadata.a is NaN or infinite"),
        ('"delay": -1', "delay must be greater than or equal to 0"),
        ('"delay": "5s"', "delay must be a number"),
        ('"delay": 1e300', "delay must be less than"),
        ('"delay": ' + "9" * 400, "delay must be"),
        ('"timeout": 0', "timeout must be greater than 0"),
        ('"backoff": NaN', "backoff must be a finite number"),
        ('"run_at": "2030-01-01T09:00:00"', "run_at must have an offset"),
        ('"run_at": "2030-02-30T09:00:00Z"', "run_at must be an RFC 3339 time"),
        ('"run_at": 1900000000', "run_at must be an RFC 3339 time"),
        ('"run_at": "9999-12-31T23:59:59-23:00"', "run_at must be before the year 2200"),
        ('"run_at": "2030-01-01T09:00:00Z", "delay": 1', "delay or run_at, not both"),
        ('"id": "a/b"', "id must be 1 to 128 letters"),
        ('"id": "\\ud800"', "half of a surrogate pair"),
        ('"queue": "a b"', "queue must be 1 to 128 letters"),
        ('"unique": ""', "unique must not be empty"),
        ('"depends_on": "abc"', "depends_on must be a JSON array"),
        ('"depends_on": ["ghost"]', "depends_on names 'ghost'"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_field_is_refused_by_name(api, post, fields, cause):
    assert cause in refusal(post('{"type": "job", ' + fields + "}"))
    assert count(api) == 0


def test_64_levels_are_the_deepest(api, post):
    assert stored(api, post(nested(64)))["payload"] == json.loads(nested(64))["payload"]
    for levels in (65, 150, 230, 300, 900, 100_000):
        assert "more than 64 levels deep" in refusal(post(nested(levels)))
    assert count(api) == 1


@pytest.mark.parametrize("send", [bytes, in_chunks])
def test_1_mib_is_the_largest_body(api, post, send):
    body = of_size(MIB)
    assert stored(api, post(send(body)))["payload"] == json.loads(body)["payload"]
    for size in (MIB + 1, 20 * MIB):
        assert "1 MiB" in refusal(post(send(of_size(size))), 413, "too_large")
    assert count(api) == 1


def test_chunks_may_split_a_character(api, post):
    assert stored(api, post(in_chunks(CLEAN.encode(), 1)))["payload"] == {"Name": "Zoë"}


def connect(api):
    return socket.create_connection((api.base_url.host, api.base_url.port), timeout=20)


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 10000000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nffffffff\r\n" + b" " * (MIB + 100),
    ],
    ids=["declared", "chunked"],
)
def test_a_huge_body_is_refused_before_it_has_all_come(api, start):
    with connect(api) as connection:
        connection.sendall(b"POST /enqueue HTTP/1.1\r\nHost: localhost\r\n" + start)

        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_body_that_breaks_off_queues_nothing(api):
    with connect(api) as connection:
        head = b"POST /enqueue HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
        connection.sendall(head + b'{"type": "job"}')
        connection.shutdown(socket.SHUT_WR)

        assert not connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert count(api) == 0


def test_the_rule_in_producer_py_holds_on_every_way_in(api):
    email = {"type": "send_email", "payload": {"to": "a@example.com"}}

    for reply in (
        api.post(TASKS, json=email),
        api.post(f"{TASKS}/batch", json={"tasks": [email]}),
        api.put("/api/v1/schedules/mail", json={"every": 5, "task": email}),
    ):
        assert "send_email needs 'subject'" in refusal(reply)
    assert count(api) == 0
    assert ok(api.get("/api/v1/schedules")) == {"schedules": []}


def test_unknown_routes_and_methods_get_json_too(api):
    assert (
        refusal(api.get("/api/v1/nothing"), 404, "not_found")
        == "there is no route GET /api/v1/nothing"
    )
    reply = api.get("/enqueue")
    cause = f"there is no route GET /enqueue; that path takes {reply.headers['Allow']}"
    assert refusal(reply, 405, "method_not_allowed") == cause
    assert set(reply.headers["Allow"].split(", ")) == {"POST", "OPTIONS"}


def test_a_number_in_text_may_have_an_exponent(api):
    """That is how Python spells a small float in a query."""
    task = ok(api.post(TASKS, json={"type": "job", "timeout": "1e3"}), 201)

    assert ok(api.get(f"{TASKS}/{task['id']}?wait=1e-05"))["timeout"] == 1000
