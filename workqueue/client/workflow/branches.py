"""The asyncio tasks of one run, as under gather(). One that must wait lets the rest go on first."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterable
from time import monotonic
from typing import NamedTuple

from workqueue.client.context import Attempt, excused, running_attempt

_LOOK_SECONDS = 0.002
# For a branch that does something other than a step, which may be a background loop with no end.
_PATIENCE = 1.0

type Branch = asyncio.Future[object] | threading.Thread


class _Use(NamedTuple):
    """`lineage` is the branch and those that await it. `at` counts the run's calls."""

    branch: Branch
    lineage: set[Branch]
    at: int


class Branches:
    """A branch is busy while it is inside `with` this."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._busy = 0
        self._busy_at = 0.0
        self._idle: asyncio.Event | None = None
        self._parked: dict[Branch, int] = {}
        self._looking: asyncio.Lock | None = None
        self._first_calls: dict[Branch, int] = {}
        self._last_uses: dict[Hashable, _Use] = {}

    def __enter__(self) -> None:
        self._busy += 1

    def __exit__(self, *_: object) -> None:
        self._busy, self._busy_at = self._busy - 1, monotonic()
        if self._idle and not self._busy:
            self._idle.set()

    def note_call(self, at: int) -> None:
        self._first_calls.setdefault(_this_branch(), at)

    def may_repeat(self, name: Hashable, at: int) -> bool:
        """False if a branch that runs beside this one has used it, so that their order is luck."""
        branch = _this_branch()
        use, last = _Use(branch, _with_ancestors([branch]), at), self._last_uses.get(name)
        self._last_uses[name] = use
        if last is None or last.branch in use.lineage or branch in last.lineage:
            return True
        has_ended = isinstance(last.branch, asyncio.Future) and last.branch.done()
        return has_ended and self._first_calls[branch] > last.at

    async def until_none_is_busy(self) -> None:
        while self._busy:
            self._idle = self._idle or asyncio.Event()
            self._idle.clear()
            await self._idle.wait()

    async def park(self, number: int, is_over: Callable[[], bool]) -> list[int]:
        """Returns the steps that all the branches wait for, once none of them can go on."""
        self._parked[branch := _this_branch()] = number
        self._looking = self._looking or asyncio.Lock()
        # Time for whoever awaits a branch that has just ended to hear of it.
        pause = _LOOK_SECONDS if _parents_of(branch) else 0
        try:
            async with self._looking:
                while not is_over():
                    await self.until_none_is_busy()
                    with excused(self._attempt):
                        await asyncio.sleep(pause)
                    if not (self._busy or self._has_active_branch()):
                        break
                    pause = 10 * _LOOK_SECONDS
            return list(self._parked.values())
        finally:
            del self._parked[branch]

    def _has_active_branch(self) -> bool:
        if monotonic() - self._busy_at > _PATIENCE:
            return False
        others = asyncio.all_tasks() - _with_ancestors(self._parked)
        return any(task.get_context().get(running_attempt) is self._attempt for task in others)


def _this_branch() -> Branch:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:  # this thread has no event loop
        return threading.current_thread()


def _parents_of(branch: Branch) -> list[Branch]:
    graph = isinstance(branch, asyncio.Future) and asyncio.capture_call_graph(branch, limit=0)
    return [parent.future for parent in graph.awaited_by] if graph else []


def _with_ancestors(branches: Iterable[Branch]) -> set[Branch]:
    found, unseen = set[Branch](), list(branches)
    while unseen:
        if (branch := unseen.pop()) not in found:
            found.add(branch)
            unseen += _parents_of(branch)
    return found
