"""Who is measured, at which version. Each one's settings are the docstring of its adapter."""

import ast
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Every peer gets the fast Redis parser and the fast event loop.
ACCELERATORS = ("hiredis==3.5.0", "uvloop==0.24.0")
_REDIS = "redis==8.2.1"
_PSYCOPG = "psycopg[binary]==3.3.11"
_DJANGO = "django==6.1.4"
_RQ = "rq==3.1.0"
_HUEY = ("huey==3.6.3", _REDIS)
_DBOS = ("dbos==3.9.0", _PSYCOPG, _REDIS)


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    adapter: str
    requirements: tuple[str, ...] = ()
    role: Literal["ours", "peer", "baseline"] = "peer"
    crash_safe: bool = True
    variant: str = ""
    on_postgres: bool = False
    npm_packages: tuple[str, ...] = ()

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
        Contender("workqueue-plain", "our plain drain", "workqueue", role="baseline"),
        Contender("workqueue-django", "WorkQueue", "django_workqueue", role="ours"),
        Contender("threads", "threads with no queue", "no_queue", role="baseline"),
        Contender(
            "coroutines", "coroutines with no queue", "no_queue", role="baseline", variant="async"
        ),
        Contender("celery", "Celery", "celery", ("celery[redis]==5.7.0", _REDIS)),
        Contender("rq", "RQ", "rq", (_RQ, _REDIS)),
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
        Contender(
            "graphile",
            "graphile-worker",
            "graphile",
            (_PSYCOPG, _REDIS),
            on_postgres=True,
            npm_packages=("graphile-worker@0.18.1",),
        ),
        Contender("dbos", "DBOS", "dbos", _DBOS, on_postgres=True),
        Contender("dbos-async", "DBOS", "dbos", _DBOS, variant="async", on_postgres=True),
        Contender(
            "django-tasks-db",
            "django-tasks-db",
            "django_db",
            ("django-tasks-db==0.13.0", _DJANGO, _PSYCOPG, _REDIS),
            on_postgres=True,
        ),
        Contender(
            "django-tasks-rq",
            "django-tasks-rq",
            "django_rq",
            ("django-tasks-rq==0.12.0", "django-rq==4.3.0", _DJANGO, _RQ, _REDIS),
        ),
        Contender("plain", "Plain loop", "plain", (_REDIS,), "baseline", crash_safe=False),
        Contender(
            "flask", "Plain Flask view", "flask", ("flask==3.1.3", _REDIS), "baseline", False
        ),
    )
}
