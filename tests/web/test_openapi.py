"""/openapi.json says what the API does."""

import jsonschema_rs
import pytest

from tests.web.calls import ok


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_schemathesis_finds_nothing(project):
    producer = project.producer(WORKQUEUE_API_TOKEN="token")
    run = project.start(
        *("-m", "schemathesis.cli", "run", f"{producer.url}/openapi.json"),
        *("--header", "Authorization: Bearer token", "--seed", 1, "--max-examples", 10),
        *("--generation-database", "none", "--no-shrink", "--no-color"),
        # The API takes looser forms than the document gives, such as "3" for 3.
        *("--exclude-checks", "negative_data_rejection"),
        SCHEMATHESIS_HOOKS="tests.web.schemathesis_hooks",
        NO_PROXY="127.0.0.1",
    )

    assert run.exit_code(timeout=380) == 0, run.output
    assert "Traceback" not in producer.output


@pytest.mark.parametrize(
    ("model", "field"),
    [
        *(("TaskSpec", field) for field in ("retries", "delay", "timeout")),
        ("ScheduleSpec", "every"),
        ("LimitSpec", "max_running"),
    ],
)
def test_the_document_and_the_api_agree_on_the_range_of_a_value(api, model, field):
    method, path, rest = {
        "TaskSpec": ("POST", "/enqueue", {"type": "job"}),
        "ScheduleSpec": ("PUT", "/api/v1/schedules/a", {"every": 1, "task": {"type": "job"}}),
        "LimitSpec": ("PUT", "/api/v1/limits/a", {}),
    }[model]
    components = ok(api.get("/openapi.json"))["components"]
    schema = {"$ref": f"#/components/schemas/{model}", "components": components}

    for value in (0, 1, -1, 3.0, 0.09, 0.5, 1_000_000, 1_000_001, 3153600000, 3153600001):
        body = {**rest, field: value}
        is_accepted = api.request(method, path, json=body).status_code != 400
        assert jsonschema_rs.is_valid(schema, body) == is_accepted, body


def test_the_document_and_the_api_agree_on_a_handlers_payload(module_project):
    http = module_project.producer("myapp:wq").http
    components = ok(http.get("/openapi.json"))["components"]
    schema = {"$ref": "#/components/schemas/TaskSpec", "components": components}
    invoice = {"order_id": 7, "customer": {"name": "Ann"}}

    for body, is_good in (
        ({"type": "invoice", "payload": invoice}, True),
        ({"type": "invoice", "payload": invoice | {"customer": {}}}, False),
        ({"type": "invoice"}, False),
        ({"type": "echo"}, True),
        ({"type": "unregistered", "payload": {"any": "thing"}}, True),
    ):
        assert http.post("/enqueue", json=body).is_success == is_good, body
        assert jsonschema_rs.is_valid(schema, body) == is_good, body
