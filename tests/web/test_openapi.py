"""/openapi.json says what the API does."""

import jsonschema_rs
import pytest

from tests.web.calls import ok

NUMERALS = [
    *("0", "0.0", "0.09", "0.1", "1", "1.5", " 007 ", "3.00", "3.", "+3", "-0", "-1", "1e3", "1_0"),
    *("999999", "1000000", "1000000.5", "1000001", "3153599999.5", "3153600000", "3153600001", ""),
]


@pytest.mark.timeout(400)
def test_schemathesis_finds_nothing(project):
    producer = project.producer(WORKQUEUE_API_TOKEN="token")
    run = project.start(
        *("-m", "schemathesis.cli", "run", f"{producer.url}/openapi.json"),
        *("--header", "Authorization: Bearer token", "--seed", 1, "--max-examples", 10),
        *("--generation-database", "none", "--no-shrink", "--no-color"),
        SCHEMATHESIS_HOOKS="tests.web.schemathesis_hooks",
        NO_PROXY="127.0.0.1",
    )

    assert run.exit_code(timeout=380) == 0, run.output
    assert "Traceback" not in producer.output


@pytest.mark.parametrize(
    ("model", "field"),
    [
        *(("TaskSpec", field) for field in ("retries", "delay", "timeout", "id", "unique")),
        ("ScheduleSpec", "every"),
        ("ScheduleSpec", "overlap"),
        ("LimitSpec", "max_running"),
    ],
)
def test_the_document_and_the_api_agree_on_loosely_typed_values(api, model, field):
    method, path, rest = {
        "TaskSpec": ("POST", "/enqueue", {"type": "job"}),
        "ScheduleSpec": ("PUT", "/api/v1/schedules/a", {"every": 1, "task": {"type": "job"}}),
        "LimitSpec": ("PUT", "/api/v1/limits/a", {}),
    }[model]
    components = ok(api.get("/openapi.json"))["components"]
    schema = {"$ref": f"#/components/schemas/{model}", "components": components}

    for value in (*NUMERALS, None, True, "Yes", 0, 1, -1, 3.0, 0.5):
        body = {**rest, field: value}
        is_accepted = api.request(method, path, json=body).status_code != 400
        # The document gives a numeral's form, but a range only for the number that it stands for.
        is_valid = jsonschema_rs.is_valid(schema, body)
        if is_valid and value in NUMERALS and field not in ("id", "unique", "overlap"):
            is_valid = jsonschema_rs.is_valid(schema, {**rest, field: float(value)})
        assert is_valid == is_accepted, body
