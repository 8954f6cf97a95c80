"""Behind a proxy that serves us under a path and rewrites Host."""

import html
import re
import time
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from flask import Flask, url_for
from werkzeug.middleware.proxy_fix import ProxyFix

from tests.support.servers import free_port
from tests.web.calls import ok, refusal
from tests.web.reverse_proxy import reverse_proxy
from workqueue import WorkQueue
from workqueue.errors import SetupError
from workqueue.web import mount, mount_metrics

TOKEN = "sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
FORGED = {
    "X-Forwarded-Prefix": '//evil.example/"><b>',
    "X-Forwarded-Host": "evil.example",
    "X-Forwarded-Proto": "https",
    "Forwarded": "host=evil.example;proto=https",
}


@pytest.fixture(scope="module")
def producer(module_project):
    port = free_port()
    public_url = f"http://127.0.0.1:{port}/jobs/"
    producer = module_project.producer(WORKQUEUE_API_TOKEN=TOKEN, WORKQUEUE_PUBLIC_URL=public_url)
    producer.public_port = port
    return producer


@pytest.fixture(params=[True, False], ids=["stripped", "whole"])
def visitor(request, producer):
    """Like a browser on plain HTTP, which sends no Sec-Fetch-Site."""
    origin = f"http://127.0.0.1:{producer.public_port}"
    with (
        reverse_proxy(producer.public_port, producer.port, "/jobs", strips=request.param),
        httpx.Client(base_url=origin, headers={"Origin": origin}, trust_env=False) as client,
    ):
        yield client


@pytest.fixture
def shop(server):
    """Makes a client of an app that has routes of its own and ProxyFix."""

    def make(public_url, prefix="/jobs", token=TOKEN, add=mount):
        app, wq = Flask("shop"), WorkQueue(server.url, public_url=public_url, api_token=token)
        add(app, wq, **({"prefix": prefix} if prefix else {}))
        app.wsgi_app = ProxyFix(app.wsgi_app, x_host=1, x_prefix=1)
        for path in ("/cart/", "/shop/live"):
            app.add_url_rule(path, path, lambda path=path: url_for(path))
        return app.test_client()

    return make


def links(page):
    return set(map(html.unescape, re.findall(r'(?:href|src|action)="([^"#]+)"', page.text)))


def test_a_visitor_logs_in_acts_and_logs_out(visitor):
    assert "/jobs/ui/login" in links(visitor.get("/jobs/ui/workers"))
    login = visitor.post("/jobs/ui/login", data={"token": TOKEN, "back": "/ui/workers"})
    assert login.headers["Location"] == "/jobs/ui/workers"

    task = visitor.post("/jobs/ui/enqueue", data={"type": "job"}, follow_redirects=True)
    assert "Enqueued." in task.text
    assert {cookie.path for cookie in visitor.cookies.jar} == {"/jobs"}
    assert "Enqueued." not in visitor.get(task.url).text

    question = visitor.get("/jobs/ui/delete/matching", params={"state": "pending"})
    assert "/jobs/ui/answer" in links(question)

    assert visitor.post("/jobs/ui/logout").headers["Location"] == "/jobs/"
    assert visitor.get("/jobs").status_code == 401


def test_every_link_leads_somewhere(visitor):
    visitor.headers.update(BEARER)
    ok(visitor.post("/jobs/enqueue", json={"type": "job", "id": "a"}))
    seen = set()

    for path in ("", "ui/tasks", "ui/tasks/a", "ui/failures", "ui/enqueue", "ui/nothing"):
        seen |= links(visitor.get(f"/jobs/{path}"))

    assert {"/jobs/ui/tasks/a", "/jobs/ui/schedules"} < seen
    assert any("dashboard.js" in link for link in seen)
    for link in seen:
        assert link.startswith("/jobs/")
        is_form = link.endswith(("/pause", "/logout", "/signal"))
        assert is_form or visitor.get(link, follow_redirects=True).is_success, link


def test_the_api_names_the_public_path(visitor):
    refusal(visitor.post("/jobs/enqueue", json={"type": "job"}), 401, "unauthorized")
    visitor.headers.update(BEARER)

    created = visitor.post("/jobs/api/v1/tasks", json={"type": "job"})

    assert ok(visitor.get(created.headers["Location"]))["id"] == created.json()["id"]
    assert ok(visitor.get("/jobs/openapi.json"))["servers"] == [{"url": "/jobs"}]
    assert visitor.get("/jobs/api/v1//tasks?q=a").headers["Location"] == "/jobs/api/v1/tasks?q=a"
    refusal(visitor.get("/jobs/api/v1/nothing"), 404, "not_found")
    refusal(visitor.get("/jobs/enqueue"), 405, "method_not_allowed")
    ok(visitor.get("/jobs/ready"))


def test_forged_headers_change_nothing(visitor):
    assert visitor.get("/jobs/", headers=FORGED).text == visitor.get("/jobs/").text
    document = ok(visitor.get("/jobs/openapi.json", headers=FORGED | BEARER))
    assert document["servers"] == [{"url": "/jobs"}]
    form = {"token": TOKEN, "back": "//evil.example"}
    assert visitor.post("/jobs/ui/login", data=form, headers=FORGED).headers["Location"] == "/jobs/"

    for foreign in ({"Origin": "https://evil.example"}, {"Sec-Fetch-Site": "cross-site"}):
        reply = visitor.post("/jobs/ui/enqueue", data={"type": "job"}, headers=FORGED | foreign)
        assert reply.status_code == 403


def test_without_a_token_a_public_url_lets_nobody_in(project, shop):
    settings = {"WORKQUEUE_PUBLIC_URL": "https://example.com", "PORT_PRODUCER": free_port()}
    producer = project.start("producer.py", **settings)

    assert (producer.exit_code(), "WORKQUEUE_API_TOKEN" in producer.output) == (1, True)
    assert shop("https://example.com", token=None).get("/jobs/api/v1/tasks").status_code == 403


def test_the_workers_port_pays_the_setting_no_heed(shop):
    worker = shop("https://example.com/jobs", prefix=None, token=None, add=mount_metrics)

    assert worker.get("/metrics/prometheus").status_code == 200
    assert worker.get("/metrics/prometheus", headers={"Via": "1.1 proxy"}).status_code == 403


@pytest.mark.parametrize("url", [None, "https://example.com/shop", "https://example.com/shop/jobs"])
def test_an_app_with_proxyfix_is_not_prefixed_twice(shop, url):
    client, headers = shop(url), BEARER | {"X-Forwarded-Prefix": "/shop"}

    page = client.get("/jobs/", headers=headers)

    assert "/shop/jobs/ui/tasks" in links(page)
    assert all(re.match("/shop/jobs/(ui/|\\?|$)", link) for link in links(page))
    assert client.get("/jobs", headers=headers).location == "/shop/jobs/"
    assert client.get("/cart/", headers=headers).text == "/shop/cart/"


def test_one_requests_prefix_is_not_cached_for_the_next(shop):
    client = shop(None)

    for prefix in ("/first", "/second"):
        document = client.get("/jobs/openapi.json", headers=BEARER | {"X-Forwarded-Prefix": prefix})
        assert document.json["servers"] == [{"url": f"{prefix}/jobs"}]


def test_the_apps_own_routes_are_left_alone(shop):
    client = shop("https://example.com/shop", prefix=None)

    assert client.get("/shop/ready").json == {"status": "ok"}
    assert client.get("/shop/live").text == "/shop/live"
    assert client.get("/cart/").text == "/cart/"
    assert client.get("/cart").location == "http://localhost/cart/"
    assert client.get("/shop/cart/").status_code == 404


def test_the_public_url_is_read_as_a_browser_spells_it(shop):
    client = shop("HTTPS://Bücher.Example:443/")

    for origin, status in (("https", 303), ("http", 403)):
        headers = {"Origin": f"{origin}://xn--bcher-kva.example"}
        reply = client.post("/jobs/ui/login", data={"token": TOKEN}, headers=headers)
        assert reply.status_code == status
    assert "WORKQUEUE_PUBLIC_URL" in reply.text


@pytest.mark.parametrize(
    "url",
    [
        "/jobs",
        "a.example",
        "ftp://a",
        "https://a//b",
        "https://a/?b",
        "https://u:hunter2@a.example",
    ],
)
def test_a_bad_public_url_is_refused_by_name(url):
    with pytest.raises(SetupError, match=r"WORKQUEUE_PUBLIC_URL .* must be like") as refused:
        _ = WorkQueue(public_url=url).settings

    assert "hunter2" not in str(refused.value)


@pytest.mark.slow
def test_an_idle_connection_outlasts_a_load_balancers_minute(producer):
    with closing(HTTPConnection("127.0.0.1", producer.port)) as connection:
        for idle_seconds in (0, 62):
            time.sleep(idle_seconds)
            connection.request("GET", "/live")
            assert b"ok" in connection.getresponse().read()
