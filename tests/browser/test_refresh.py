"""Pages refresh themselves, and disturb nothing that the reader is doing."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def enqueue_canceled(wq, count):
    ids = [task.id for task in wq.enqueue_many([{"type": "greet"}] * count)]
    wq.admin.apply_to_ids("cancel", ids)
    return ids


def test_ticks_scroll_position_and_typing_outlast_a_flood_of_newer_tasks(project, wq, visit):
    ids = enqueue_canceled(wq, 40)
    page = visit(project.producer(), "/ui/tasks?state=canceled")
    page.get_by_label("Search").fill("half a wor")
    for task_id in ids[:2]:
        page.get_by_label(f"Select {task_id}").check()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0

    enqueue_canceled(wq, 60)

    expect(page.get_by_role("link", name="Canceled 100")).to_be_attached()
    assert page.evaluate("scrollY") == scrolled
    expect(page.get_by_label(f"Select {ids[1]}")).to_be_focused()
    expect(page.get_by_label("Search")).to_have_value("half a wor")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("status")).to_have_text("Retried 2 tasks.")
    assert {task.id for task in wq.admin.tasks(state="pending").tasks} == set(ids[:2])


def test_new_rows_arrive_in_order_and_leave_the_focus_where_it_was(project, wq, visit):
    ids = enqueue_canceled(wq, 5)
    page = visit(project.producer(), "/ui/tasks?state=canceled")
    page.get_by_label(f"Select {ids[2]}").focus()

    wq.admin.delete(ids[3])
    wq.admin.retry(ids[0])
    wq.admin.cancel(ids[0])
    enqueue_canceled(wq, 2)

    listed = [task.id for task in wq.admin.tasks(state="canceled").tasks]
    expect(page.locator("tbody .id")).to_have_text(listed)
    expect(page.get_by_label(f"Select {ids[2]}")).to_be_focused()


def test_an_unfolded_attempt_and_marked_text_outlast_a_new_attempt(project, wq, visit):
    project.worker()
    task = project.wait_for_state(wq.enqueue("nope", retries=1), "failed")
    page = visit(project.producer(), f"/ui/tasks/{task.id}")
    page.locator("#attempt-1 summary").click()
    page.locator("#attempt-1 pre").select_text()

    wq.admin.retry(task.id)

    expect(page.locator("#attempt-3")).to_be_visible()
    expect(page.locator("#attempt-1 pre")).to_be_visible()
    assert page.evaluate("getSelection().toString()").startswith("Traceback")


def test_outages_show_as_banners_and_the_page_recovers_by_itself(new_redis, new_project, visit):
    server = new_redis(durable=True).start()
    project = new_project(server.url)
    task = project.wq.enqueue("greet")
    producer = project.producer()
    page = visit(producer, "/ui/tasks")
    page.get_by_label(f"Select {task.id}").check()

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("Redis is away.")
    opened_meanwhile = visit(producer)
    expect(opened_meanwhile.get_by_role("alert")).to_contain_text("Redis is away.")

    server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_label(f"Select {task.id}")).to_be_checked()
    expect(opened_meanwhile.get_by_role("link", name="Pending 1")).to_be_visible()

    producer.stop()
    expect(page.get_by_role("alert")).to_contain_text("The producer does not answer.")


def test_the_live_button_stops_and_starts_the_refreshing(project, wq, visit):
    page = visit(project.producer(), "/ui/tasks")
    live = page.get_by_role("button", name="Live")
    live.click()
    page.clock.install()
    page.reload()
    expect(live).to_have_attribute("aria-pressed", "false")
    requests = []
    page.on("request", lambda sent: sent.resource_type == "fetch" and requests.append(sent))

    wq.enqueue("greet")
    page.clock.run_for(60_000)
    live.click()
    assert requests == []

    expect(page.locator("tbody tr")).to_have_count(1)
