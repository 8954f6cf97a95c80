"""What mypy makes of an application."""

import re
import subprocess
import sys

import pytest

from tests.support.project import ROOT

# Each line that mypy must refuse ends with the error's code.
APPLICATION = """
from typing import assert_type

from workqueue import TaskFailed, TaskHandle, WorkQueue, current_task

wq = WorkQueue()

@wq.task(retries=5, queue="high", timeout=30)
def send_invoice(order_id: int, to: str) -> str:
    return current_task().id

@wq.task
async def fetch(url: str) -> bytes:
    return b""

@wq.cron(every=30)
async def sweep() -> int:
    return 0

assert_type(send_invoice.enqueue(order_id=7, to="a"), TaskHandle[str])
assert_type(send_invoice.options(delay=60).enqueue(7, "a").result(), str)
assert_type(send_invoice.enqueue_many([{"order_id": 9}])[0].result(), str)
assert_type(send_invoice(7, "a"), str)
assert_type(fetch.options(depends_on=[sweep.enqueue(), "id"]).enqueue("u").result(), bytes)

async def download(url: str) -> bytes:
    return b""

async def main() -> None:
    assert_type(await fetch("u"), bytes)
    assert_type(await (await sweep.aenqueue()).aresult(), int)
    await fetch.aenqueue(url=7)  # arg-type
    task = current_task()
    assert_type(task.step("a", send_invoice, 7, to="a"), str)
    assert_type(await task.astep("b", download, "u"), bytes)
    assert_type(await task.astep("c", send_invoice, 7, "a"), str)
    assert_type(task.map("d", fetch, [{"url": "u"}]), list[bytes])
    assert_type(await task.amap("e", fetch, [], allow_failure=True), list[bytes | TaskFailed])
    task.step("f", send_invoice, "7", "a")  # arg-type

send_invoice.enqueue(order_id="7", to="a")  # arg-type
send_invoice.enqueue(order_id=7)  # call-arg
send_invoice.options(delay=60).enqueue(7, "a", cc="b")  # call-arg
send_invoice.options(dealy=60)  # call-arg
total: int = send_invoice.enqueue(7, "a").result()  # assignment
wq.task(retries="many")  # call-overload
wq.enqueue("resize_image", {}, retries="many")  # arg-type
"""


@pytest.mark.slow
def test_mypy_checks_the_arguments_of_enqueue_and_the_type_of_the_result(tmp_path):
    application = tmp_path / "application.py"
    application.write_text(APPLICATION)

    # From the project's folder, where its settings and its cache are.
    mypy = subprocess.run(
        [sys.executable, "-m", "mypy", "--follow-imports=silent", application],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )

    found = re.findall(r"application\.py:(\d+): error: .*\[([\w-]+)\]$", mypy.stdout, re.MULTILINE)
    lines = enumerate(APPLICATION.splitlines(), 1)
    expected = [
        (str(number), line.partition("  # ")[2]) for number, line in lines if "  # " in line
    ]
    assert found == expected, mypy.stdout + mypy.stderr
