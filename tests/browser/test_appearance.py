"""Whatever a task holds is shown as text, on any screen."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.waiting import eventually

pytestmark = pytest.mark.browser

MARKUP = "\"'></textarea></title></pre><img class=made src=x onerror=alert(1)>{{7*7}}"
HANDLERS = """
    import time
    from workqueue import WorkQueue, current_task

    wq = WorkQueue()

    @wq.task(name={name!r}, retries=0)
    def anything(text: str, then: str, **more):
        current_task().progress(0.5, text)
        if then == "fail":
            raise ValueError(text)
        while then == "hang":
            time.sleep(0.1)
        return {{text: text}}
"""


def fill_every_field(project, text, queue="default"):
    """Returns the pages that show the text."""
    wq = project.wq
    project.write("handlers.py", HANDLERS.format(name=text))
    project.worker("handlers:wq", WORKQUEUE_QUEUES=queue)
    for then in ("fail", "hang", "return"):
        payload = {"text": text, "then": then, text: text}
        wq.enqueue(text, payload, id=then, queue=queue, unique=text + then, metadata={text: text})
    wq.admin.schedules.put("daily", {"cron": "@daily", "task": {"type": text, "payload": payload}})
    wq.admin.limits.put(text, {"max_running": 5, "key": text[:200]})
    project.wait_for_state("fail", "failed")
    project.wait_for_state("return", "completed")
    eventually(lambda: wq.admin.get("hang").progress)
    eventually(wq.admin.types)
    wq.admin.limits.put(text, {"max_running": 1}, value=text)
    (group,) = wq.admin.failure_groups().groups
    return [
        "/",
        *(
            f"/ui/{name}"
            for name in ("failures", "tasks", "types", "workers", "schedules", "limits")
        ),
        "/ui/limits/edit?" + urlencode({"name": text, "value": text}),
        *(f"/ui/tasks/{then}" for then in ("fail", "hang", "return")),
        f"/ui/delete/matching?group={group.id}",
    ]


def test_markup_in_every_field_of_a_task_is_shown_as_text(project, server, wq, visit):
    paths = fill_every_field(project, MARKUP)
    server.client.rpush("task_queue", MARKUP)
    eventually(lambda: project.count("failed") == 2)
    page = visit(project.producer())

    def submit_it(path, field, button):
        page.goto(path)
        for label in ("Type", field):
            page.get_by_label(label).fill(MARKUP)
        page.get_by_role("button", name=button).click()

    def shows_it_as_text(where):
        expect(page.locator(where)).to_contain_text(MARKUP)
        expect(page.locator(".made")).to_have_count(0)

    for path in paths:
        page.goto(path)
        expect(page.locator("main")).to_contain_text("<img class=made")
        expect(page.locator(".made")).to_have_count(0)
    page.goto("/ui/tasks/fail")
    for where in ("h1", "#error", "#payload", "#metadata", "#facts", ".attempt pre"):
        expect(page.locator(where)).to_contain_text(MARKUP[2:])
    page.goto("/ui/tasks/hang")
    shows_it_as_text("#progress")

    submit_it("/ui/tasks", "Search", button="Filter")
    expect(page.locator("#reach")).to_contain_text("3 on this page match")
    wq.enqueue(MARKUP, {"text": MARKUP, "then": "fail"}, id="by-refresh")
    shows_it_as_text("#task-by-refresh")
    page.get_by_role("link", name="Delete all").click()
    shows_it_as_text(".dialog")

    submit_it("/ui/enqueue", "Payload", button="Enqueue")
    expect(page.get_by_role("alert")).to_contain_text("payload is not valid JSON")
    expect(page.get_by_label("Payload")).to_have_value(MARKUP)
    expect(page.locator(".made")).to_have_count(0)


def test_long_text_makes_no_page_scroll_sideways_on_a_phone_or_a_desk(project, visit):
    paths = fill_every_field(project, "W" * 500, queue="q" * 128)
    page = visit(project.producer())

    for width in (360, 800, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        for path in (*paths, "/ui/enqueue"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_a_long_schedule_is_shown_whole_with_its_button(project, wq, visit):
    minutes = ",".join(map(str, range(60)))
    cron = f"{minutes} 3 * * *"
    schedule = {"cron": cron, "tz": "America/Argentina/Buenos_Aires", "task": {"type": "t" * 100}}
    wq.admin.schedules.put("n" * 128, schedule)
    page = visit(project.producer(), "/ui/schedules")

    for width in (360, 800, 1280):
        page.set_viewport_size({"width": width, "height": 2000})
        expect(page.locator(".timing")).to_contain_text(cron)
        expect(page.get_by_role("button", name="Run now")).to_be_in_viewport(ratio=1)


def test_it_follows_light_and_dark_mode(project, visit):
    page = visit(project.producer())

    def brightness(style):
        colour = page.evaluate(f"getComputedStyle(document.body).{style}")
        return sum(map(int, colour.strip("rgb()").split(","))) / 3

    page.emulate_media(color_scheme="light")
    assert brightness("color") < 60 < 200 < brightness("backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 60 < 200 < brightness("color")
