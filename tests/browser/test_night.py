"""What an operator does, from the login to the replay."""

import pytest
from playwright.sync_api import expect

from tests.support.waiting import eventually

pytestmark = pytest.mark.browser

SHOP = """
    import pathlib, time
    from workqueue import WorkQueue, current_task

    wq = WorkQueue()

    @wq.task(retries=1, backoff=0)
    def charge(order: int):
        if not pathlib.Path("fixed").exists():
            raise ConnectionError(f"gateway refused order {order}")
        return {"charged": order}

    @wq.task(retries=0)
    def resize():
        raise ValueError("not an image")

    @wq.task(max_running=2)
    def report():
        current_task().progress(0.4, "page 2 of 5")
        while not pathlib.Path("go on").exists():
            time.sleep(0.02)
        return "printed"

    @wq.cron("0 3 1 1 *", tz="Europe/Berlin")
    def backup():
        return "backed up"
"""


@pytest.fixture
def shop(project):
    project.write("shop.py", SHOP)
    project.worker("shop:wq")
    return project


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_paged_at_night_one_sees_what_fails_and_why_and_replays_it(shop, wq, visit):
    orders = wq.enqueue_many({"type": "charge", "payload": {"order": n}} for n in range(30))
    wq.enqueue_many([{"type": "resize"}] * 2)
    eventually(lambda: shop.count("failed") == 32)
    page = visit(shop.producer())

    worst = page.locator(".failures tbody tr").first
    expect(worst.locator(".tally")).to_have_text("30")
    expect(worst).to_contain_text("gateway refused order")
    expect(page.locator("#ended-chart")).to_contain_text("32 failed")
    expect(page.locator("#ended-chart rect.failed").first).to_be_visible()

    worst.get_by_role("link", name="Latest traceback").click()
    expect(page.locator(".attempt")).to_have_count(2)
    expect(page.locator(".attempt pre").first).to_be_visible()
    expect(page.locator(".attempt pre").first).to_contain_text("ConnectionError: gateway refused")

    shop.write("fixed", "")
    page.get_by_role("link", name="Failures").click()
    worst.get_by_role("link", name="Retry all").click()
    expect(page.get_by_role("heading", name="Retry 30 tasks?")).to_be_visible()
    assert shop.count("failed") == 32
    click(page, "Yes, retry")
    expect(page.get_by_role("status")).to_have_text("Retried 30 tasks.")
    eventually(lambda: shop.count("completed") == 30)
    assert [order.result(10) for order in orders] == [{"charged": n} for n in range(30)]

    expect(worst).to_contain_text("not an image")
    worst.get_by_role("link", name="Delete all").click()
    page.get_by_role("link", name="No, go back").click()
    assert shop.count("failed") == 2
    worst.get_by_role("link", name="Delete all").click()
    click(page, "Yes, delete")
    expect(page.get_by_role("heading", name="No failed tasks")).to_be_visible()
    assert (shop.count("failed"), shop.count("completed")) == (0, 30)


def test_the_token_is_asked_for_once_and_the_page_that_was_wanted_follows(project, wq, visit):
    task = wq.enqueue("generate_pdf")
    page = visit(project.producer(WORKQUEUE_API_TOKEN="open sesame"), f"/ui/tasks/{task.id}")

    expect(page.get_by_label("API token")).to_be_focused()
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("API token").fill("open sesame")
    click(page, "Log in")
    expect(page.get_by_role("heading", name="generate_pdf")).to_be_visible()
    assert page.evaluate("document.cookie") == ""

    click(page, "Cancel")
    expect(page.locator("h1 .badge")).to_have_text("canceled")
    click(page, "Log out")
    expect(page.get_by_label("API token")).to_be_visible()


def test_on_an_empty_system_the_form_is_the_way_in(project, visit):
    page = visit(project.producer())

    page.get_by_label("Type").fill("send_email")
    page.get_by_label("Payload").fill('{"to": "alice@example.com"}')
    click(page, "Enqueue")
    expect(page.get_by_role("alert")).to_contain_text("send_email needs 'subject'")
    expect(page.get_by_label("Payload")).to_have_value('{"to": "alice@example.com"}')

    page.get_by_label("Type").fill("generate_pdf")
    click(page, "Enqueue")
    expect(page.locator("#stranded")).to_contain_text("1 task is waiting with no live worker")
    expect(page.locator("#waiting")).to_contain_text("no live worker on the queue default")

    project.worker()
    expect(page.locator("h1 .badge")).to_have_text("completed")
    expect(page.locator("#stranded")).to_have_count(0)


def test_a_running_task_leads_from_its_worker_to_its_progress_and_dependents(shop, wq, visit):
    report = wq.enqueue("report", id="parent")
    wq.enqueue("backup", id="child", depends_on=[report.id])
    page = visit(shop.producer(), "/ui/workers")

    page.get_by_role("link", name="report").click()
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    expect(page.locator("#progress")).to_contain_text("page 2 of 5")
    page.locator("#dependents").get_by_role("link", name="child").click()
    expect(page.locator("#waiting")).to_contain_text("Waiting for task parent to complete")
    page.locator("#parents").get_by_role("link", name="parent").click()
    shop.write("go on", "")
    expect(page.locator("#result pre")).to_have_text('"printed"')

    page.get_by_role("link", name="Limits").click()
    expect(page.locator(".allows")).to_contain_text("2 at once")
    page.get_by_role("link", name="Change").click()
    page.get_by_label("Most running").fill("7")
    click(page, "Save")
    expect(page.locator(".allows")).to_contain_text("7 at once")
    page.get_by_role("link", name="Schedules").click()
    expect(page.locator("[data-label='Next run']")).to_contain_text("01-01 03:00:00 Europe/Berlin")
    click(page, "Run now")
    expect(page.locator("#result pre")).to_have_text('"backed up"')


def test_the_keyboard_alone_pauses_a_queue_and_finds_and_cancels_a_task(project, wq, visit):
    wanted = wq.enqueue("greet", {"name": "Zoë"})
    other = wq.enqueue("greet", {"name": "Max"})
    page = visit(project.producer())

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    switch = page.get_by_role("switch", name="Queue low")
    tab_to(switch)
    page.keyboard.press("Space")
    expect(switch).not_to_be_checked()
    expect(switch).to_be_focused()
    assert [queue.name for queue in wq.admin.queue_stats() if queue.paused] == ["low"]

    page.goto("/ui/tasks")
    page.keyboard.type("/ZOË\n")
    expect(page.locator("#reach")).to_contain_text("Looked to the end, through 2 tasks.")
    tab_to(page.get_by_label(f"Select {wanted.id}"))
    page.keyboard.press("Space")
    tab_to(page.get_by_role("button", name="Cancel"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Canceled 1 task.")
    assert [wq.admin.get(task.id).state for task in (wanted, other)] == ["canceled", "pending"]


def test_without_scripts_the_buttons_still_work(project, wq, visit):
    doomed, _ = wq.enqueue_many([{"type": "greet"}] * 2)
    page = visit(project.producer(), "/ui/tasks", java_script_enabled=False)

    page.get_by_label(f"Select {doomed.id}").check()
    click(page, "Delete")
    click(page, "Yes, delete")

    expect(page.get_by_role("status")).to_have_text("Deleted 1 task.")
    assert project.count("pending") == 1
