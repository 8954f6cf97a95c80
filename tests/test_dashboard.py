"""Who may use the dashboard, and what it does with bad requests and without Redis."""

import re
import time

import pytest

from tests.support.dashboard import dashboard_client, words

TOKEN = "sesame-123"
PAGES = [
    "/",
    "/ui/failures",
    "/ui/tasks",
    "/ui/tasks/kept",
    "/ui/tasks/kept/json",
    "/ui/types",
    "/ui/workers",
    "/ui/banners",
    "/ui/schedules",
    "/ui/limits",
]
FORMS = [
    "/ui/enqueue",
    "/ui/delete/matching",
    "/ui/delete/selected?id=kept",
    "/ui/limits/edit?name=capped",
]
POSTS = [
    "/ui/enqueue",
    "/ui/queues/default/pause",
    "/ui/queues/low/resume",
    "/ui/schedules/run",
    "/ui/answer",
    "/ui/limits/edit",
    "/ui/limits/reset",
    "/ui/tasks/kept/signal",
    *(f"/ui/{action}/selected" for action in ("retry", "cancel", "delete")),
]


@pytest.fixture
def url(server, wq):
    wq.enqueue("secret_type", id="kept")
    wq.admin.pause("low")
    wq.admin.limits.put("capped", {"max_running": 1})
    wq.admin.schedules.put("daily", {"cron": "@daily", "task": {"type": "secret_type"}})
    return server.url


@pytest.fixture
def statuses_of_posts(url, wq):
    """Sends every post that there is, and checks that none changed anything."""

    def send(client, **options):
        before = wq.admin.queue_stats(with_ages=False)
        form = {"id": "kept", "type": "secret_type", "name": "daily"}
        statuses = {client.post(path, data=form, **options).status_code for path in POSTS}
        assert wq.admin.queue_stats(with_ages=False) == before
        return statuses

    return send


def log_in(client, token=TOKEN, back="/", **options):
    return client.post("/ui/login", data={"token": token, "back": back}, **options)


def test_with_a_token_every_page_asks_for_it_and_tells_nothing(url, statuses_of_posts):
    client = dashboard_client(url, api_token=TOKEN)

    for path in (*PAGES, *FORMS, "/ui/nowhere"):
        reply = client.get(path, headers={"Authorization": "Bearer wrong"})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert 'name="token"' in reply.text
        assert "secret_type" not in reply.text
        assert "waiting" not in reply.text
    assert statuses_of_posts(client) == {401}
    for wrong in ("", "sésame-123", TOKEN + "4"):
        reply = log_in(client, wrong)
        assert (reply.status_code, reply.headers.get("Set-Cookie")) == (401, None)
    assert client.get("/ui/static/dashboard.css", buffered=True).status_code == 200


def test_the_cookie_is_guarded_and_opens_the_pages_but_not_the_api(url):
    client = dashboard_client(url, api_token=TOKEN)

    cookie = log_in(client, f" {TOKEN}\r\n").headers["Set-Cookie"]

    assert "HttpOnly" in cookie
    assert "SameSite=Lax" in cookie
    assert TOKEN not in cookie
    assert "Secure" not in cookie
    assert {client.get(path).status_code for path in (*PAGES, *FORMS)} == {200}
    assert client.get("/api/v1/tasks").status_code == 401
    assert client.post("/enqueue", json={"type": "x"}).status_code == 401
    client.post("/ui/logout")
    assert client.get("/").status_code == 401
    over_tls = log_in(client, headers={"Origin": "https://localhost"})
    assert "Secure" in over_tls.headers["Set-Cookie"]


def test_a_cookie_holds_in_another_process_until_the_token_changes_or_it_expires(
    url, project, monkeypatch
):
    producer = project.producer(WORKQUEUE_API_TOKEN="plain")
    assert producer.http.get("/", headers={"Authorization": "Bearer plain"}).status_code == 200
    ((name, value),) = log_in(producer.http, "plain").cookies.items()

    def status(token, cookie):
        client = dashboard_client(url, api_token=token)
        client.set_cookie(name, cookie, domain="127.0.0.1")
        return client.get("/", base_url=producer.url).status_code

    assert status("plain", value) == 200
    assert status("changed", value) == 401
    assert {status("plain", forged) for forged in ("", "plain", "9" + value, "é.é", ".")} == {401}
    next_year = time.time() + 365 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: next_year)
    assert status("plain", value) == 401


def test_the_way_back_never_leaves_the_dashboard(url):
    client = dashboard_client(url, api_token=TOKEN)

    assert log_in(client, back="/ui/tasks?q=a+b").location == "/ui/tasks?q=a+b"
    for back in ("https://example.com/", "//example.com", "/\\example.com", "/ui/\r\nX: y", ""):
        assert log_in(client, back=back).location == "/"


@pytest.mark.parametrize("token", [None, TOKEN])
def test_posts_from_other_sites_are_refused(url, statuses_of_posts, token):
    client = dashboard_client(url, api_token=token)
    log_in(client)

    for headers in (
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000", "Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert statuses_of_posts(client, headers=headers) == {403}
        assert log_in(client, headers=headers).status_code == 403
    assert client.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200
    assert client.post(POSTS[1], headers={"Origin": "http://localhost"}).status_code == 303


def test_without_a_token_another_host_name_is_told_nothing(url, statuses_of_posts):
    client, headers = dashboard_client(url), {"Host": "example.com"}

    for path in PAGES:
        reply = client.get(path, headers=headers)
        assert reply.status_code == 403
        assert "secret_type" not in reply.text
        assert "waiting" not in reply.text
    assert statuses_of_posts(client, headers=headers) == {403}


def test_read_only_shows_no_control_and_refuses_every_change(url, statuses_of_posts):
    client = dashboard_client(url, read_only=True, api_token=TOKEN)
    log_in(client)

    for path in PAGES:
        reply = client.get(path)
        assert reply.status_code == 200
        assert not re.search(
            r"/ui/(enqueue|queues|retry|cancel|delete|schedules/run|limits/|.*/signal)", reply.text
        )
    assert statuses_of_posts(client) == {403}
    assert all("WORKQUEUE_READ_ONLY" in client.get(path).text for path in FORMS)


def test_every_answer_has_a_strict_policy_and_needs_no_exception_to_it(url):
    client = dashboard_client(url)
    login = dashboard_client(url, api_token=TOKEN).get("/")

    for reply in (login, *map(client.get, (*PAGES, *FORMS, "/ui/nowhere", "/?span=x"))):
        policy = reply.headers["Content-Security-Policy"]
        assert set(re.findall(r"-(?:src|action|uri|ancestors) ([^;]+)", policy)) == {
            "'none'",
            "'self'",
        }
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert reply.headers["Cache-Control"] == "no-store"
        assert not re.search(r"<style| style=| on\w+=|<script(?![^>]* src=)|//", reply.text)


def test_without_redis_every_page_says_so_and_the_form_keeps_what_was_typed(server):
    client = dashboard_client(server.url.replace("//", "//:hunter2@"))
    server.kill()

    for path in (*PAGES, *FORMS):
        reply = client.get(path)
        assert (reply.status_code, "Redis is away." in words(reply)) == (503, True)
        assert "hunter2" not in reply.text
    assert "may not have been done" in words(client.post("/ui/answer"))
    reply = client.post("/ui/enqueue", data={"type": "typed with care"})
    assert reply.status_code == 503
    assert 'value="typed with care"' in reply.text


def test_bad_query_values_are_named(url):
    client = dashboard_client(url)

    for path, status, cause in (
        ("/?span=week", 400, "Span must be 'hour' or 'day'"),
        ("/ui/failures?limit=0", 400, "Limit must be greater"),
        ("/ui/tasks?state=lost", 400, "State must be"),
        ("/ui/tasks?queue=a%00b", 400, "Queue must be"),
        ("/ui/tasks?group=a+b", 400, "Group must be"),
        ("/ui/tasks?q=" + "x" * 501, 400, "at most 500 characters"),
        ("/ui/tasks?page=2", 400, "Page must come from a link"),
        ("/ui/tasks?page=2.abc", 400, "Cursor must be"),
        ("/ui/retry/matching?state=lost", 400, "State must be"),
        ("/ui/tasks/gone", 404, "never existed or is no longer kept"),
        ("/ui/tasks/%ff%00", 404, "never existed or is no longer kept"),
        ("/ui/explode/matching", 404, "no such page"),
    ):
        reply = client.get(path)
        assert (reply.status_code, reply.mimetype) == (status, "text/html"), path
        assert cause in words(reply)
    untidy = client.get("/ui/tasks?state=PENDING&queue=+Default&type=&q=&utm_source=pager")
    assert "secret_type" in words(untidy)
