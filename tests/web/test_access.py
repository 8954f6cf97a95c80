"""Who may ask, on both ports."""

import re

import psutil
import pytest

from tests.web.calls import count, ok, refusal

HEALTH_CHECKS = ("/health", "/ready", "/live")
TOKEN = "open sesame+/="
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def without_token(module_project):
    return module_project.producer(), module_project.worker(WORKQUEUE_QUEUES="other")


@pytest.fixture(scope="module")
def with_token(module_project):
    settings = {"WORKQUEUE_API_TOKEN": TOKEN, "WORKQUEUE_QUEUES": "other"}
    return module_project.producer(**settings), module_project.worker(**settings)


def test_both_ports_listen_on_loopback_only(without_token):
    for program in without_token:
        processes = [psutil.Process(program.pid), *program.descendants()]
        sockets = [each for process in processes for each in process.net_connections()]

        listening = {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}
        assert listening == {("127.0.0.1", program.port)}


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Origin", "https://example.com"),
        ("Origin", "http://localhost:3000"),
        ("Origin", "null"),
        ("Host", "example.com"),
        ("Host", "localhost.example.com:8080"),
        ("Host", "127.0.0.1.example.com"),
    ],
)
def test_a_web_page_is_refused(without_token, header, value):
    producer, worker = (program.http for program in without_token)
    before = count(producer)

    for reply in (
        producer.post("/enqueue", content='{"type": "job"}', headers={header: value}),
        producer.get("/api/v1/tasks", headers={header: value}),
        worker.get("/metrics", headers={header: value}),
    ):
        assert header in refusal(reply, 403, "forbidden")
    assert count(producer) == before


def test_a_cross_site_post_is_refused_even_without_an_origin(without_token):
    headers = {"Sec-Fetch-Site": "cross-site"}

    reply = without_token[0].http.post("/api/v1/queues/low/pause", headers=headers)
    refusal(reply, 403, "forbidden")


@pytest.mark.parametrize("host", ["localhost", "LocalHost:8080", "127.0.0.1:1", "[::1]:8080"])
def test_this_machine_is_accepted_under_any_of_its_names(without_token, host):
    producer, worker = (program.http for program in without_token)
    headers = {"Host": host, "Origin": f"http://{host}"}

    ok(producer.post("/enqueue", json={"type": "job"}, headers=headers))
    ok(worker.get("/metrics", headers=headers))


@pytest.mark.parametrize("offered", [None, "Bearer", "Bearer wrong", f"Basic {TOKEN}", "Bearer é"])
def test_every_route_but_the_health_checks_needs_the_token(with_token, offered):
    producer, worker = (program.http for program in with_token)
    paths = ok(producer.get("/openapi.json", headers=BEARER))["paths"]
    calls = [
        (producer, method, re.sub(r"{\w+}", "a", path))
        for path, methods in paths.items()
        for method in methods
        if path not in HEALTH_CHECKS
    ]
    calls += [(producer, "GET", "/openapi.json"), (producer, "GET", "/metrics/prometheus")]
    calls += [(worker, "GET", "/metrics"), (worker, "GET", "/metrics/prometheus")]

    for http, method, path in calls:
        headers = {"Authorization": offered.encode()} if offered else {}
        reply = http.request(method, path, headers=headers)
        assert "Authorization: Bearer" in refusal(reply, 401, "unauthorized")
        assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_the_health_checks_need_no_token(with_token):
    for program in with_token:
        for path in HEALTH_CHECKS:
            assert ok(program.http.get(path, headers={"Host": "pod-7"})) == {"status": "ok"}


def test_with_the_token_any_host_is_accepted(with_token):
    producer, worker = with_token
    headers = {"Authorization": f"bearer  {TOKEN}", "Host": "queue.example.com"}

    ok(producer.http.post("/enqueue", json={"type": "job"}, headers=headers))
    ok(worker.http.get("/metrics", headers=headers))
    assert TOKEN not in producer.output + worker.output
