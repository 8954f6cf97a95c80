"""Who is measured, at which version. Each one's settings are the docstring of its adapter."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Every peer gets the fast Redis parser and the fast event loop.
ACCELERATORS = ("hiredis==3.5.0", "uvloop==0.24.0")
_REDIS = "redis==8.2.1"
_HUEY = ("huey==3.6.3", _REDIS)


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    adapter: str
    requirements: tuple[str, ...] = ()
    role: Literal["ours", "peer", "baseline"] = "peer"
    crash_safe: bool = True
    variant: str = ""

    @property
    def settings(self) -> str:
        # Parsed, not imported: the adapter's library is only in its own environment.
        source = (Path(__file__).parent / "adapters" / f"{self.adapter}.py").read_text("utf-8")
        return " ".join((ast.get_docstring(ast.parse(source)) or "").split())


def _ours(name: str, handler: str, variant: str) -> Contender:
    return Contender(name, f"WorkQueue, {handler}", "workqueue", role="ours", variant=variant)


CONTENDERS = {
    contender.name: contender
    for contender in (
        _ours("workqueue", "sync", "sync"),
        _ours("workqueue-async", "async", "async"),
        _ours("workqueue-process-task", "process_task", "process_task"),
        Contender("workqueue-http", "WorkQueue", "workqueue", role="ours", variant="sync"),
        Contender("workqueue-2", "WorkQueue, 2 processes", "workqueue", role="ours", variant="2"),
        Contender("workqueue-1", "WorkQueue, 1 process", "workqueue", role="baseline", variant="1"),
        Contender("celery", "Celery", "celery", ("celery[redis]==5.7.0", _REDIS)),
        Contender("rq", "RQ", "rq", ("rq==3.1.0", _REDIS)),
        Contender("arq", "arq", "arq", ("arq==0.28.0", "redis==5.3.1")),
        Contender("dramatiq", "Dramatiq", "dramatiq", ("dramatiq[redis]==2.2.1", _REDIS)),
        Contender("huey", "Huey", "huey", _HUEY, crash_safe=False),
        Contender("huey-acks", "Huey with acks", "huey", _HUEY, variant="acks"),
        Contender(
            "saq", "SAQ", "saq", ("saq==0.26.5", "redis==7.4.1", "typing-extensions==4.16.0")
        ),
        Contender("taskiq", "Taskiq", "taskiq", ("taskiq==0.13.0", "taskiq-redis==1.2.4", _REDIS)),
        Contender("docket", "Docket", "docket", ("pydocket==0.36.5", _REDIS)),
        Contender("bullmq", "BullMQ", "bullmq", ("bullmq==3.4.4", _REDIS)),
        Contender("plain", "Plain loop", "plain", (_REDIS,), "baseline", crash_safe=False),
        Contender(
            "flask", "Plain Flask view", "flask", ("flask==3.1.3", _REDIS), "baseline", False
        ),
    )
}
