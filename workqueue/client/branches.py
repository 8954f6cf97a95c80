"""The asyncio tasks of one run, as under gather(). One that must wait lets the rest go on first."""

import asyncio
from collections.abc import Callable
from time import monotonic

from workqueue.client.context import running_attempt

_LOOK_SECONDS = 0.002
# For a branch that does something other than a step, which may be a background loop with no end.
_PATIENCE = 1.0


class Branches:
    """A branch is busy while it is inside `with` this."""

    def __init__(self) -> None:
        self._busy = 0
        self._busy_at = 0.0
        self._idle: asyncio.Event | None = None
        self._parked: dict[asyncio.Task[object], int] = {}
        self._looking: asyncio.Lock | None = None

    def __enter__(self) -> None:
        self._busy += 1

    def __exit__(self, *_: object) -> None:
        self._busy, self._busy_at = self._busy - 1, monotonic()
        if self._idle and not self._busy:
            self._idle.set()

    async def until_none_is_busy(self) -> None:
        while self._busy:
            self._idle = self._idle or asyncio.Event()
            self._idle.clear()
            await self._idle.wait()

    async def park(self, number: int, is_over: Callable[[], bool]) -> list[int]:
        """Returns the steps that all the branches wait for, once none of them can go on."""
        task = asyncio.current_task()
        assert task is not None
        self._parked[task] = number
        self._looking = self._looking or asyncio.Lock()
        try:
            async with self._looking:
                while not is_over():
                    await self.until_none_is_busy()
                    # Time for whoever awaits a branch that has just ended to hear of it.
                    await asyncio.sleep(_LOOK_SECONDS if _parents_of(task) else 0)
                    if not (self._busy or self._has_active_branch()):
                        break
                    await asyncio.sleep(_LOOK_SECONDS)
            return list(self._parked.values())
        finally:
            del self._parked[task]

    def _has_active_branch(self) -> bool:
        if monotonic() - self._busy_at > _PATIENCE:
            return False
        waiting, attempt = set[object](), running_attempt.get(None)
        unseen: list[asyncio.Future[object]] = [*self._parked]
        while unseen:
            if (task := unseen.pop()) not in waiting:
                waiting.add(task)
                unseen += _parents_of(task)
        others = (task for task in asyncio.all_tasks() if task not in waiting)
        return any(task.get_context().get(running_attempt) is attempt for task in others)


def _parents_of(task: asyncio.Future[object]) -> list[asyncio.Future[object]]:
    graph = asyncio.capture_call_graph(task, limit=0)
    return [parent.future for parent in graph.awaited_by] if graph else []
