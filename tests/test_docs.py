"""The docs' examples run, and their links lead somewhere.

A page's `python` blocks run in order, as one module, on a fake Redis. So do the tests that they
define. A fragment that cannot run goes in a `py` block.
"""

import re
import sys
from types import ModuleType

import pytest

from tests.support.project import ROOT
from workqueue import TaskHandle, WorkQueue
from workqueue.store.redis.fake import fake_connector
from workqueue.testing import FakeQueue

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "examples/README.md"]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def python_of(page):
    """Each line keeps its number, so that a traceback points into the page."""
    text, source = page.read_text(), ""
    for block in FENCED.finditer(text):
        if block[1] == "python":
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


def prose_of(page):
    return FENCED.sub("", page.read_text())


def links_of(page):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(python_of, PAGES)), ids=name_of)
def test_the_python_examples_run(page, monkeypatch, fake_queue):
    apps, connect = [], fake_connector()
    make_app, wait_for_result = WorkQueue.__init__, TaskHandle.result

    def make_fake_app(app, *args, **settings):
        make_app(app, *args, **settings)
        app.connect_with(connect)
        apps.append(app)

    def drain():
        for app in apps:
            if app.registry.handlers or app.registry.fallback:
                FakeQueue(app).drain()

    def drain_for_result(handle, timeout=None):
        drain()
        return wait_for_result(handle, 0)

    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    if page.name == "tutorial.md":
        monkeypatch.setitem(sys.modules, "shop", module)  # its test imports it by that name
    monkeypatch.setattr(WorkQueue, "__init__", make_fake_app)
    monkeypatch.setattr(TaskHandle, "result", drain_for_result)
    try:
        exec(compile(python_of(page), page, "exec"), vars(module))
        drain()
        for name, test in list(vars(module).items()):
            if name.startswith("test_"):
                test(fake_queue)
    finally:
        for app in apps:
            app.close()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_relative_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in links_of(page) if not resolves(link)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {(index.parent / link.partition("#")[0]).resolve() for link in links_of(index)}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {index}


def test_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("workqueue/**/*.py"), ROOT / ".env.example", ROOT / "compose.yaml"]
    named = {path for file in sources for path in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert [path for path in named if not (ROOT / path).exists()] == []
