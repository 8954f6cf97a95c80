"""Acting on all tasks that match. They are selected first, so that an answer to a question about
them reaches those tasks and no others.
"""

import time
import zlib
from collections.abc import Callable, Collection, Sequence
from itertools import batched

import msgspec

from workqueue.admin.listing import Listing, TaskFilter
from workqueue.errors import Conflict
from workqueue.model.amounts import counted
from workqueue.model.task import WAITING_STATES, State
from workqueue.store import Store
from workqueue.store.protocol import IDS_PER_STEP, Action

# The states in which each action does something, in the order that it takes them. Ending a task
# that runs or is in backoff frees its key's turn, so the pending ones behind it go first.
STATES_FOR: dict[Action, tuple[State, ...]] = {
    "retry": ("retry", "scheduled", "failed", "canceled"),
    "cancel": ("blocked", "scheduled", "pending", "retry", "active"),
    "delete": ("blocked", "scheduled", "pending", "retry", "failed", "completed", "canceled"),
}
# The way that tasks move, so that none slips from a state yet to be read into one that has been.
_READING_ORDER: tuple[State, ...] = (
    *("active", "blocked", "scheduled", "retry", "pending"),
    *("blocked", "scheduled", "retry", "failed", "completed", "canceled"),
)
_UP_TO_A_WORKER = ("asked", "recalled")
_ANSWER_SECONDS = 3.0  # a worker starts no task that it claimed longer ago
_ASK_PAUSE = 0.01


class SideEffects(msgspec.Struct):
    """`dependents` are the other tasks that an action cancels, of which some may be `running`.
    `overlaps` are the tasks that it would run again while their last handler runs on.
    They `are_final` when the question is being asked for the second time.
    """

    dependents: int = 0
    running: int = 0
    overlaps: int = 0
    are_final: bool = False

    def outgrow(self, asked: SideEffects) -> bool:
        """A question is asked twice at most, since dependents may keep coming."""
        return self.dependents > asked.dependents and not asked.are_final

    @property
    def warning(self) -> str | None:
        if self.overlaps:
            tasks = counted(self.overlaps, "task")
            return f"For {tasks} the last handler still runs, so a retry may do the work twice."
        if not self.dependents:
            return None
        text = f"This also cancels {counted(self.dependents, 'other task')} that cannot go on alone"
        text += f", and stops the {self.running:,} of them now running" if self.running else ""
        more = " That is more than before, and any further ones go too." if self.are_final else ""
        return f"{text}.{more}"


class Selection(msgspec.Struct):
    """The tasks that matched at one moment, by their state then. The action takes each that is in
    one of `states` by the time it is applied.
    """

    action: Action
    as_of: int
    states: list[State]
    ids: dict[State, list[str]]
    effects: SideEffects = msgspec.field(default_factory=SideEffects)

    @property
    def counts(self) -> dict[State, int]:
        return {state: len(ids) for state, ids in self.ids.items() if ids}

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Sweeps:
    def __init__(self, store: Store, listing: Listing) -> None:
        self._store = store
        self._listing = listing

    def select(self, action: Action, wanted: TaskFilter, *, at_once: bool = False) -> Selection:
        """`at_once` says that nobody is asked first, so that it matters which tasks start next."""
        states = [state for state in STATES_FOR[action] if state in wanted.states]
        found: dict[str, State] = {}
        linked: list[str] = []
        order = _READING_ORDER if "pending" in states else states
        for state in filter(states.__contains__, order):
            for scan in self._listing.scans(wanted, state):
                linked += scan.linked
                for task_id in scan.ids:
                    if (shown := scan.claimed.get(task_id, state)) in states:
                        found.setdefault(task_id, shown)
                    elif at_once and state == "pending":  # only its worker knows if it has started
                        found.setdefault(task_id, state)
        ids: dict[State, list[str]] = {state: [] for state in states}
        for task_id, state in found.items():
            ids[state].append(task_id)
        selection = Selection(action, self._store.tasks.now(), _reach(action, states), ids)
        if not at_once:
            roots = [task_id for task_id in dict.fromkeys(linked) if task_id in found]
            selection.effects = self.side_effects(action, roots, found)
        return selection

    def side_effects(
        self, action: Action, ids: Sequence[str], selected: Collection[str] = ()
    ) -> SideEffects:
        """Of acting on `ids`. The `selected` tasks are acted on anyway, and so do not count."""
        effects, seen = SideEffects(), set(ids)
        if action == "retry":
            workers = self._store.fleet().info.workers
            running_on = {task.id for worker in workers for task in worker.running_on}
            effects.overlaps = sum(each in seen or each in selected for each in running_on)
            return effects
        _, others = self._store.scanning.dependents(ids, STATES_FOR[action])
        while others := list(set(others) - seen):
            seen.update(others)
            live, others = self._store.scanning.dependents(others, STATES_FOR["cancel"])
            states = [state for task_id, state in live.items() if task_id not in selected]
            effects.dependents += len(states)
            effects.running += states.count("active")
        return effects

    def must_ask_again(self, selection: Selection) -> bool:
        """Brings its side effects up to date, and says whether they have outgrown the question."""
        queues = self._store.tasks.queue_stats([], with_ages=False)
        if selection.effects.dependents or any(queue.blocked for queue in queues):
            asked, ids = selection.effects, [*ids for ids in selection.ids.values()]
            selection.effects = self.side_effects(selection.action, ids)
            selection.effects.are_final = selection.effects.outgrow(asked)
            return selection.effects.are_final
        return False

    def apply(self, selection: Selection, on_progress: Callable[[int], None] | None = None) -> int:
        """Returns how many it reached. None of those starts afterwards, unless it is retried."""
        count, unanswered = 0, list[str]()
        for ids in selection.ids.values():
            for step in batched(ids, IDS_PER_STEP, strict=False):
                done, asked = self._act(selection, step)
                count, unanswered = count + done, unanswered + list(asked)
                if on_progress:
                    on_progress(count)
        give_up_at, asked = time.monotonic() + _ANSWER_SECONDS, {}
        while unanswered and time.monotonic() < give_up_at:
            time.sleep(_ASK_PAUSE)
            done, asked = self._act(selection, unanswered)
            count, unanswered = count + done, list(asked)
        return count + list(asked.values()).count("asked")

    def keep(self, selection: Selection) -> str:
        """For a question whose answer may reach another process. Returns the token for take()."""
        return self._store.tasks.keep_selection(zlib.compress(msgspec.json.encode(selection), 1))

    def take(self, token: str) -> Selection:
        if stored := self._store.tasks.take_selection(token):
            return msgspec.json.decode(zlib.decompress(stored), type=Selection)
        raise Conflict("that question has been answered already, or is too old; ask it again")

    def _act(self, selection: Selection, ids: Sequence[str]) -> tuple[int, dict[str, str]]:
        """How many are done, and the answers for those that are now up to their workers."""
        action = selection.action
        answers = self._store.tasks.act(
            action, ids, selection.states, created_by=selection.as_of, recalls=True
        )
        # A task may have been canceled by its worker, or along with one that it depends on.
        done = answers.count("done") + (answers.count("canceled") if action == "cancel" else 0)
        pairs = zip(ids, answers, strict=True)
        return done, {task_id: answer for task_id, answer in pairs if answer in _UP_TO_A_WORKER}


def _reach(action: Action, matched: list[State]) -> list[State]:
    """A task that is to be stopped may go from one kind of waiting to another meanwhile."""
    if action == "retry" or set(matched).isdisjoint(STATES_FOR["cancel"]):
        return matched
    return [*matched, *WAITING_STATES, "canceled"]
