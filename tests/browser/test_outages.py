"""Every page follows Redis as it goes and comes, and no form loses what was typed."""

import pytest
from playwright.sync_api import expect

from tests.servers.topologies import Sentinels

pytestmark = pytest.mark.browser

SMALL_WINDOW = {"width": 1000, "height": 560}


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_banners_follow_a_failover(new_redis, new_project, visit):
    sentinels = Sentinels(new_redis, down_after=8)
    project = new_project(sentinels.url)
    project.worker()
    producer = project.producer()
    overview, form = visit(producer, "/ui/workers"), visit(producer, "/ui/enqueue")
    form.get_by_label("Type").fill("generate_pdf")

    sentinels.primary.kill()
    for page in (overview, form):
        expect(page.locator("#outage")).to_contain_text("Redis is away.")
    expect(overview.get_by_text("This page shows what it last knew").last).to_be_visible()
    click(form, "Enqueue")
    sentinels.wait_for_election()

    for page in (overview, form):
        expect(page.locator("#banners p")).to_have_count(0)
    expect(form.locator("#problem")).to_contain_text("The task was not stored.")
    click(form, "Enqueue")
    expect(form.locator("h1 .badge")).to_have_text("completed")
    expect(overview.locator(".panel")).to_have_count(1)
    expect(overview.locator("#deaths")).to_have_count(0)
    assert project.count("completed") == 1


def test_the_banner_goes_from_the_page_of_a_failed_action(new_redis, new_project, visit):
    server = new_redis(durable=True).start()
    project = new_project(server.url)
    page = visit(project.producer(), f"/ui/tasks/{project.wq.enqueue('greet').id}")

    server.kill()
    click(page, "Cancel")
    expect(page.locator("#outage")).to_be_visible()
    server.start()

    expect(page.locator("#outage")).to_have_count(0)
    page.get_by_role("link", name="Go back").click()
    expect(page.locator("h1 .badge")).to_have_text("pending")


def test_a_form_that_timed_out_and_is_sent_again_makes_one_task(project, server, visit):
    project.wq.enqueue("other")
    page = visit(project.producer(), "/ui/enqueue")
    page.get_by_label("Type").fill("greet")

    server.client.client_pause(600_000, all=False)
    page.get_by_role("button", name="Enqueue").click(timeout=30_000)
    expect(page.locator("#outage")).to_be_visible()
    server.client.client_unpause()
    page.reload()

    expect(page.locator("h1")).to_contain_text("greet")
    assert project.count("pending") == 2


def test_a_fault_in_the_form_is_marked_focused_and_in_sight(project, visit):
    page = visit(project.producer(), "/ui/enqueue", viewport=SMALL_WINDOW)
    page.get_by_text("More options").click()
    page.get_by_label("Type").fill("greet")

    for label, cause in (
        ("Metadata", "metadata is not valid"),
        ("Payload", "payload is not valid"),
    ):
        page.get_by_label(label).fill("{oops")
        page.get_by_label("Metadata").fill("{oops" if label == "Metadata" else "{}")
        click(page, "Enqueue")

        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.get_by_label(label)).to_be_focused()
        expect(page.get_by_label(label)).to_have_attribute("aria-invalid", "true")


def test_typing_outlasts_a_reload_and_a_login_but_not_its_own_success(project, wq, visit):
    page = visit(project.producer(WORKQUEUE_API_TOKEN="sesame"), "/ui/enqueue")

    def log_in():
        page.get_by_label("API token").fill("sesame")
        click(page, "Log in")

    log_in()
    page.get_by_label("Type").fill("greet")
    page.get_by_label("Payload").fill('{"name": "Zoë"}')
    page.reload()
    expect(page.get_by_label("Payload")).to_have_value('{"name": "Zoë"}')
    click(page, "Live")
    page.context.clear_cookies()
    click(page, "Enqueue")
    log_in()
    click(page, "Enqueue")

    expect(page.get_by_role("status")).to_have_text("Enqueued.")
    assert [task.payload for task in wq.admin.tasks().tasks] == [{"name": "Zoë"}]
    page.get_by_role("link", name="Enqueue").click()
    expect(page.get_by_label("Payload")).to_have_value("")


def test_a_search_that_has_found_nothing_yet_goes_on_by_itself(project, wq, visit):
    wq.enqueue_many([{"type": "greet"}] * 30_000)
    wanted = wq.enqueue("greet", {"name": "Needle"})

    page = visit(project.producer(), "/ui/tasks?q=needle")

    expect(page.locator(f"#task-{wanted.id}")).to_be_visible()
