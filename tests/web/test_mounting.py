"""The API and the dashboard inside a user's own Flask app, and the scripts under other servers."""

import re

import pytest
from flask import Flask, abort, redirect, render_template, request, session
from jinja2 import DictLoader

from tests.support.servers import free_port
from workqueue import Conflict
from workqueue.web import mount, read_task

BEARER = {"Authorization": "Bearer sesame"}
ELSEWHERE = {"REMOTE_ADDR": "192.0.2.7"}


@pytest.fixture
def host(wq):
    """Makes a client of an app that has pages, templates, a session and error pages of its own."""

    def make(**access):
        app = Flask("shop")
        app.secret_key = "the shop's"
        app.jinja_loader = DictLoader({"base.html": "the shop's {{ 'page'|upper }}"})
        app.register_error_handler(404, lambda _: ("the shop's 404", 404))
        app.register_error_handler(403, lambda _: ("the shop's 403", 403))
        app.register_error_handler(Conflict, lambda _: ("the shop's conflict", 409))
        mount(app, wq, prefix="/jobs/", **access)

        @app.get("/")
        def home():
            session["user"] = request.args.get("user")
            return render_template("base.html")

        @app.get("/conflict")
        def conflict():
            raise Conflict

        @app.post("/enqueue")
        def enqueue():
            return {"id": wq.submit(read_task()).id}

        return app.test_client()

    return make


def test_under_a_prefix_every_link_and_reply_stays_under_it(host):
    client = host()
    created = client.post("/jobs/api/v1/tasks", json={"type": "job", "id": "a"})

    assert created.location == "/jobs/api/v1/tasks/a"
    for path in ("/jobs/", "/jobs/ui/tasks", "/jobs/ui/tasks/a", "/jobs/ui/enqueue", "/jobs/ui/x"):
        links = re.findall(r'(?:href|src|action)="(/[^"]*)"', client.get(path).text)
        assert links
        assert all(link.startswith("/jobs/") for link in links), path
    back = re.search(r'name="back" value="([^"]*)"', client.get("/jobs/ui/tasks/a").text)[1]
    canceled = client.post("/jobs/ui/cancel/selected", data={"id": "a", "back": back})
    assert canceled.location == "/jobs/ui/tasks/a"
    assert "Canceled 1 task" in client.get(canceled.location).text
    document = client.get("/jobs/openapi.json").json
    assert (document["servers"], "/api/v1/tasks" in document["paths"]) == ([{"url": "/jobs"}], True)


def test_the_hosts_own_routes_pages_and_session_are_left_alone(host):
    client = host(token="sesame")

    home = client.get("/?user=ann", environ_base=ELSEWHERE)
    login = client.post("/jobs/ui/login", data={"token": "sesame"})

    assert home.text == "the shop's PAGE"
    assert "Content-Security-Policy" not in home.headers
    assert client.get("/nothing").text == "the shop's 404"
    assert client.get("/conflict").text == "the shop's conflict"
    (cookie,) = login.headers.getlist("Set-Cookie")
    assert cookie.startswith("workqueue")
    assert "Path=/jobs;" in cookie
    assert client.application.secret_key == "the shop's"
    with client.session_transaction() as stored:
        assert dict(stored) == {"user": "ann"}
    assert "Overview" in client.get("/jobs/").text
    assert "no such page" in client.get("/jobs/ui/x").text
    assert client.get("/jobs/api/v1/x").json["code"] == "not_found"


def test_a_token_guards_our_routes_and_enqueue(host):
    client = host(token="sesame")

    for path in ("/enqueue", "/jobs/api/v1/tasks"):
        assert client.post(path, json={"type": "job"}).json["code"] == "unauthorized"
        assert client.post(path, json={}, headers=BEARER).json["code"] == "invalid"
        accepted = client.post(path, json={"type": "job"}, headers=BEARER, environ_base=ELSEWHERE)
        assert accepted.json["id"]
    assert client.get("/jobs/").status_code == 401
    assert client.get("/jobs/ready").status_code == 200


@pytest.mark.parametrize("path", ["/jobs/", "/jobs/api/v1/tasks", "/jobs/ui/static/icon.svg"])
def test_the_users_own_function_decides(host, path):
    answers = {
        "ann": lambda: True,
        "bob": lambda: False,
        "truthy": lambda: ("No", 403),
        "aborted": lambda: abort(401),
        "stranger": lambda: redirect("/sign-in"),
    }
    client = host(authorize=lambda: answers[session["user"]]())

    statuses = {}
    for user in answers:
        client.get(f"/?user={user}")
        statuses[user] = client.get(path, environ_base=ELSEWHERE).status_code

    assert statuses == {"ann": 200, "bob": 403, "truthy": 403, "aborted": 401, "stranger": 302}


def test_another_site_cannot_use_an_authorized_browser(host):
    client, foreign = host(authorize=lambda: True), {"Origin": "https://example.com"}

    for path in ("/enqueue", "/jobs/api/v1/tasks", "/jobs/ui/enqueue"):
        assert client.post(path, json={"type": "job"}, headers=foreign).status_code == 403


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        (ELSEWHERE, "must come from this machine"),
        ({"REMOTE_ADDR": ""}, "must come from this machine"),
        ({"HTTP_X_FORWARDED_FOR": "127.0.0.1"}, "proxy"),
        ({"HTTP_FORWARDED": "for=192.0.2.7"}, "proxy"),
        ({"HTTP_X_REAL_IP": "192.0.2.7"}, "proxy"),
    ],
)
def test_without_a_token_only_this_machine_gets_in(host, project, environ, cause):
    client = host(token="")

    for method, path in (("POST", "/enqueue"), ("GET", "/jobs/api/v1/tasks"), ("GET", "/jobs/")):
        reply = client.open(path, method=method, json={"type": "job"}, environ_base=environ)
        assert (reply.status_code, cause in reply.text) == (403, True)
    assert project.count("pending") == 0
    assert client.get("/jobs/", environ_base={"REMOTE_ADDR": "::ffff:127.0.0.1"}).status_code == 200


@pytest.mark.parametrize(
    "command",
    ["gunicorn --workers 2 --bind 127.0.0.1:{} producer:app", "flask --app producer run --port {}"],
)
def test_another_server_serves_the_producer_behind_the_same_guards(project, command):
    source = (project.folder / "producer.py").read_text()
    route = '@app.get("/mine")\ndef mine():\n    return "mine"\n\n\nmount('
    project.write("producer.py", source.replace("\nmount(", f"\n{route}"))
    port = free_port()
    http = project.start("-m", *command.format(port).split(), port=port).answers().http

    assert http.get("/mine").text == "mine"
    assert http.post("/enqueue", json={"type": "send_email"}).status_code == 400
    for headers in ({"X-Forwarded-For": "192.0.2.7"}, {"Host": "example.com"}):
        assert http.post("/enqueue", json={"type": "job"}, headers=headers).status_code == 403
    assert http.post("/enqueue", json={"type": "job"}).status_code == 200
    assert project.count("pending") == 1
