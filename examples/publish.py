"""A workflow that outlives its worker.

Start `workqueue worker publish:wq`, then `python publish.py FILE`. Kill the worker at any point and
start another: no step that has finished is done again.
"""

import sys
from pathlib import Path

from workqueue import TaskFailed, WorkQueue, current_task

wq = WorkQueue()


def split(source: Path) -> list[str]:
    print("Splitting", source, flush=True)
    return source.read_text(encoding="utf-8-sig").split("\n\n")


@wq.task(retries=0)
def typeset(paragraph: str) -> str:
    if not paragraph.strip():
        raise ValueError("the paragraph is empty")
    return " ".join(paragraph.split())


def write(target: Path, paragraphs: list[str], editor: str) -> Path:
    print("Writing", target, flush=True)
    target.write_text("\n\n".join([*paragraphs, f"Approved by {editor}\n"]), encoding="utf-8")
    return target


@wq.task
def publish(source: Path, embargo: float = 1) -> Path | None:
    task = current_task()
    drafts = [{"paragraph": paragraph} for paragraph in task.step("split", split, source)]
    outcomes = task.map("typeset", typeset, drafts, allow_failure=True)
    try:
        editor = task.receive("approval", timeout=86_400)
    except TimeoutError:
        return None
    task.sleep("embargo", embargo)
    paragraphs = [each for each in outcomes if not isinstance(each, TaskFailed)]
    return task.step("write", write, source.with_suffix(".published"), paragraphs, editor)


if __name__ == "__main__":
    handle = publish.enqueue(Path(sys.argv[1]).resolve())
    print(f"To approve it: workqueue signal {handle.id} approval '\"your name\"'", flush=True)
    print("Published as", handle.result())
