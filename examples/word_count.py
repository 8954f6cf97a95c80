"""Fan-out and fan-in. Start `workqueue worker word_count:wq`, then `python word_count.py FILES`."""

import sys
from collections import Counter
from pathlib import Path

from workqueue import TaskHandle, WorkQueue, current_task

wq = WorkQueue()


@wq.task
def count_words(path: Path) -> dict[str, int]:
    return Counter(path.read_text(encoding="utf-8-sig").lower().split())


@wq.task
def most_common(top: int) -> list[tuple[str, int]]:
    total: Counter[str] = Counter()
    for counts in current_task().parents:
        total.update(counts)
    return total.most_common(top)


def count_all(paths: list[Path], top: int = 10) -> TaskHandle[list[tuple[str, int]]]:
    parts = count_words.enqueue_many({"path": path.resolve()} for path in paths)
    return most_common.options(depends_on=parts).enqueue(top)


if __name__ == "__main__":
    for word, count in count_all([Path(name) for name in sys.argv[1:]]).result(timeout=60):
        print(count, word)
