"""--max-tasks and --max-memory: when a process has had enough."""

lazy import psutil

from workqueue.model.jsontext import MIB
from workqueue.settings import Settings


def find_wear(settings: Settings, tasks: int, pid: int | None = None) -> str | None:
    """Why a process that has just run a task must be replaced, if it must."""
    if settings.max_tasks and tasks >= settings.max_tasks:
        return f"has run {tasks:,} tasks, which is its limit"
    if settings.max_memory and (used := _memory_of(pid)) > settings.max_memory:
        return f"uses {used / MIB:,.0f} MiB, over its limit of {settings.max_memory / MIB:,.0f}"
    return None


def _memory_of(pid: int | None) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:  # it has just died
        return 0
