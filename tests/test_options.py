"""A task option is declared once, and then reaches every way in and out."""

import json
import shutil

import pytest

from tests.support.project import ROOT
from workqueue.model.options import OPTIONS

DECLARATIONS = """\
    max_wait: Annotated[float | None, Option(Seconds, "SECONDS", "How long to hold on.")]
    urgent: Annotated[bool | None, Option(bool, "", "Whether it cannot wait.")]
"""
APP = """
    from workqueue import WorkQueue
    from workqueue.client.context import running_attempt

    wq = WorkQueue()

    @wq.task(max_wait=9)
    def job():
        return [running_attempt.get().option(name) for name in ("max_wait", "urgent")]
"""


def test_a_new_option_needs_only_its_declaration(project):
    options = shutil.copytree(ROOT / "workqueue", project.folder / "workqueue") / "model/options.py"
    options.write_text(options.read_text().replace("    backoff:", DECLARATIONS + "    backoff:"))
    project.write("myapp.py", APP)
    http = project.producer().http
    project.worker("myapp:wq")

    def result(task_id):
        return http.get(f"/api/v1/tasks/{task_id}?wait=30").json()["result"]

    assert project.run("enqueue", "job", "--urgent", "--max-wait", 2, "--id", "a").returncode == 0
    assert project.run("enqueue", "job", "--id", "b").returncode == 0
    http.post("/enqueue", json={"type": "job", "id": "c", "urgent": False, "max_wait": "3"})
    http.post("/ui/enqueue", data={"type": "job", "id": "d", "urgent": "true"})

    assert list(map(result, "abcd")) == [[2, True], [9, None], [3, False], [9, True]]
    assert json.loads(project.run("show", "a", "--json").stdout)["max_wait"] == 2
    assert "Max wait 2 s Urgent true" in " ".join(project.run("show", "a").stdout.split())
    assert "<dt>Urgent</dt><dd>true</dd>" in http.get("/ui/tasks/a").text
    assert '<select name="urgent"' in http.get("/ui/enqueue").text
    assert "urgent" in http.get("/openapi.json").text


@pytest.mark.parametrize("name", OPTIONS)
def test_the_docs_name_each_option(name):
    assert f"| `{name}` |" in (ROOT / "docs/reference/http.md").read_text()
    assert f"`--{name.replace('_', '-')}`" in (ROOT / "docs/reference/cli.md").read_text()
    assert f"`{name}`" in (ROOT / "docs/reference/python.md").read_text()
