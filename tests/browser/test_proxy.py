"""The dashboard behind a proxy that serves it under a path and rewrites Host."""

import ssl
from types import SimpleNamespace

import pytest
import trustme
from playwright.sync_api import expect

from tests.support.servers import free_port
from tests.web.reverse_proxy import reverse_proxy

pytestmark = pytest.mark.browser


def test_logging_in_refreshing_and_deleting(project, wq, visit):
    port = free_port()
    url = f"http://127.0.0.1:{port}/jobs"
    producer = project.producer(WORKQUEUE_API_TOKEN="sesame", WORKQUEUE_PUBLIC_URL=url)
    with reverse_proxy(port, producer.port, "/jobs", strips=True):
        page = visit(SimpleNamespace(url=url), f"{url}/ui/tasks?state=pending")
        page.locator("[name=token]").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Search")).to_be_visible()

        page.get_by_label(f"Select {wq.enqueue('greet').id}").check()
        page.get_by_role("button", name="Delete").click()
        page.get_by_role("button", name="Yes").click()

        expect(page.get_by_role("status")).to_have_text("Deleted 1 task.")
        assert page.url == f"{url}/ui/tasks?state=pending"


@pytest.mark.parametrize("path", ["/jobs", ""], ids=["with a public URL", "with no setting"])
def test_behind_https_the_login_cookie_is_secure_and_works(project, wq, visit, path):
    tls, port = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), free_port()
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    url = f"https://127.0.0.1:{port}{path}"
    producer = project.producer(
        WORKQUEUE_API_TOKEN="sesame", WORKQUEUE_PUBLIC_URL=(path and url) or None
    )
    task = wq.enqueue("greet")
    with reverse_proxy(port, producer.port, path, strips=True, tls=tls, many_hosts=bool(path)):
        page = visit(
            SimpleNamespace(url=url), f"{url}/ui/tasks/{task.id}", ignore_https_errors=True
        )
        page.get_by_label("API token").fill("sesame")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("h1 .badge")).to_have_text("canceled")

        (cookie,) = page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, path or "/")
        wq.admin.retry(task.id)
        expect(page.locator("h1 .badge")).to_have_text("pending")
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("API token")).to_be_visible()
        assert page.context.cookies() == []
