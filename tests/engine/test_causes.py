"""Failed tasks are grouped by cause, and found by what is shown of them."""

from itertools import chain

from tests.support.waiting import eventually

APP = """
    import importlib, sqlite3
    from workqueue import SkipRetry, WorkQueue, current_task

    wq = WorkQueue()

    @wq.task(retries=0)
    def job(how: str, text: str = ""):
        user, order = (None, None) if how == "user" else (wq, {})
        if how in ("user", "order"):
            return (user is wq or user.email), order.total
        if how == "module":
            importlib.import_module(text)
        if how == "customer":
            raise LookupError(f"customer {text} not found")
        if how == "key":
            return {}[text]
        try:
            sqlite3.connect(":memory:").execute(text)
        except sqlite3.Error as error:
            raise SkipRetry("the query failed") from error

    @wq.task(retries=0)
    def parent(how: str, text: str):
        current_task().map("all", job, [{"how": how, "text": text}])
"""


def test_each_cause_has_one_group_whatever_names_are_in_its_message(project, wq):
    project.write("causes.py", APP)
    causes = [
        [("user", "")] * 8,
        [("order", "")] * 7,
        [("customer", name) for name in ("Alice", "Bob", "Mary Ann") * 2],
        [("key", name) for name in "abcde"],
        [("module", "lacking")] * 4,
        [("module", "missing")] * 3,
        [("query", "select * from nowhere")] * 2,
        [("query", "nonsense")],
    ]
    tasks = [{"type": "job", "payload": {"how": how, "text": text}} for how, text in chain(*causes)]
    wq.enqueue_many(tasks)
    project.worker("causes:wq")
    eventually(lambda: project.count("failed") == len(tasks))

    groups = wq.admin.failure_groups().groups
    assert [group.count for group in groups] == list(map(len, causes))
    assert groups[0].headline == "AttributeError: 'NoneType' object has no attribute 'email'"
    assert (groups[2].error_type, groups[2].raised_at) == (
        "builtins.LookupError",
        "causes.py:15 in job",
    )
    assert "LookupError: customer" in project.run("failures").stdout
    assert len(wq.admin.tasks(q="attributeerror").tasks) == 15
    assert len(wq.admin.tasks(q="LookupError: customer Bob").tasks) == 2


def test_a_workflow_that_a_child_has_failed_is_grouped_as_that_child_is(project, wq):
    project.write("causes.py", APP)
    calls = [
        ("customer", "Alice"),
        ("customer", "Bob"),
        ("query", "select x"),
        ("query", "nonsense"),
    ]
    wq.enqueue_many(
        {"type": "parent", "payload": {"how": how, "text": text}} for how, text in calls
    )
    assert project.run("worker", "causes:wq", "--burst").returncode == 0

    groups = [group for group in wq.admin.failure_groups().groups if group.type == "parent"]

    assert [group.count for group in groups] == [2, 1, 1]
    assert "Traceback" not in groups[0].headline


def test_a_deploy_that_only_moves_the_code_starts_no_new_group(project, wq):
    for source in (APP, "\n\n" + APP):
        project.write("causes.py", source)
        wq.enqueue("job", {"how": "user"})
        assert project.run("worker", "causes:wq", "--burst").returncode == 0

    assert [group.count for group in wq.admin.failure_groups().groups] == [2]


def test_a_search_finds_text_as_it_is_shown_in_any_case(wq):
    payload = {
        "to": "user17@example.com",
        "at": "Москва, ул. Тверская",
        "n": [1, 2],
        "say": 'a "b"\nc',
    }
    wanted = wq.enqueue("job", payload | {"odd": "x\u202ey", "street": "Straße, İstanbul"})
    wq.enqueue("job", {"to": "user1@example.com", "at": "Москва"})

    for text in (
        '"to": "user17@example.com"',
        '"to":"user17@example.com"',
        "москва, ул. тверская",
        '"n": [\n    1,\n    2\n  ]',
        'a "b"',
        r"a \"b\"\nc",
        r"x\u202ey",
        "STRASSE, istanbul",
    ):
        assert [task.id for task in wq.admin.tasks(q=text).tasks] == [wanted.id], text
    assert wq.admin.tasks(q="payload").tasks == wq.admin.tasks(q="user 17").tasks == []
