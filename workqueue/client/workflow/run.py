"""One run of a workflow: what it has stored, which names it has used, and how it must end."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, NamedTuple, NoReturn

from pydantic import TypeAdapter, ValidationError

from workqueue.client.context import Attempt
from workqueue.client.workflow.branches import Branches
from workqueue.errors import SkipRetry, WorkQueueError
from workqueue.model.fields import TaskType
from workqueue.model.validation import explain
from workqueue.model.views import StepKind
from workqueue.store import refusal_text
from workqueue.store.protocol import Step, StepAnswer, StepCall

inside_step = ContextVar[str | None]("workqueue_step", default=None)

_RUN_IS_OVER = "this run of the task is over"
_check_name = TypeAdapter[str](TaskType).validate_python
_making = threading.Lock()


class Suspended(BaseException):
    """Unwinds a handler that must wait. Catching it changes nothing: the run is over."""


class _StoredError(NamedTuple):
    error: BaseException
    step: Step
    calls_before: int


class Workflow:
    """Once it `awaits` something or has an `error`, that is how the run ends, whatever the
    handler does next.
    """

    def __init__(self, attempt: Attempt, stored: Sequence[tuple[Step, bytes]] = ()) -> None:
        self.attempt = attempt
        self.awaits: list[int] | None = None
        self.error: WorkQueueError | None = None
        self.branches = Branches(attempt)
        self._stored = {(step.kind, step.name, step.nth): (step, value) for step, value in stored}
        self._stored_errors: list[_StoredError] = []
        self._calls = 0
        self._names: set[str] = set()
        self._repeats = Counter[tuple[StepKind, str]]()
        self._has_returned = False

    @staticmethod
    def of(attempt: Attempt) -> Workflow:
        if attempt.workflow is None:
            with _making:
                attempt.workflow = attempt.workflow or Workflow(attempt)
        return attempt.workflow

    def begin(self, kind: StepKind, name: str) -> StepCall:
        if self._is_over():
            raise Suspended(_RUN_IS_OVER)
        if self.error:
            raise self.error
        name = self.checked(_check_name, name, f"the name of a {kind}")
        if kind != "step" and (outer := inside_step.get()):
            self.fail(f"{kind}() cannot wait inside the step {outer!r}; call it between steps")
        self._calls += 1
        self.branches.note_call(self._calls)
        if kind in ("sleep", "receive"):
            self._repeats[kind, name] += 1
            if not self.branches.may_repeat((kind, name), self._calls):
                self.fail(
                    f"two branches call {kind}({name!r}) side by side, so a later run could mix "
                    f'them up; give each its own name, as in f"{kind}-{{n}}"'
                )
        elif name in self._names:
            self.fail(
                f"the name {name!r} is used twice in one run; give each step and map its own, "
                'as in f"page-{n}"'
            )
        else:
            self._names.add(name)
        nth = self._repeats.get((kind, name), 1)
        return StepCall(self.attempt.entry.id, self.attempt.claim.token, kind, name, nth)

    def has_begun(self, call: StepCall) -> bool:
        return (call.kind, call.name, call.nth) in self._stored

    def take_stored(self, call: StepCall) -> tuple[Step, bytes] | None:
        """Only one that has ended."""
        key = call.kind, call.name, call.nth
        return self._stored.pop(key) if key in self._stored and self._stored[key][0].ended else None

    def ask(self, call: StepCall) -> StepAnswer:
        answers = SimpleQueue[StepAnswer]()
        self.attempt.claim.host.send_step(self.attempt, call, answers.put)
        return self._heeded(call, answers.get())

    async def aask(self, call: StepCall) -> StepAnswer:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[StepAnswer] = loop.create_future()
        self.attempt.claim.host.send_step(
            self.attempt, call, lambda answer: loop.call_soon_threadsafe(_resolve, future, answer)
        )
        return self._heeded(call, await future)

    def checked[T](self, check: Callable[[Any], T], value: object, subject: str) -> T:
        try:
            return check(value)
        except ValidationError as error:
            self.fail(explain(error, lambda _: subject))

    def heed(self, refusal: str | None, subject: str) -> None:
        if refusal == "lost":
            self.suspend([])
        if refusal:
            self.fail(f"{subject} is refused: {refusal_text(refusal)}")

    def fail(self, message: str) -> NoReturn:
        self.end_with(SkipRetry(message))

    def end_with(self, error: WorkQueueError) -> NoReturn:
        self.error = self.error or error
        raise self.error from None

    def raise_stored(self, error: BaseException, step: Step) -> NoReturn:
        self._stored_errors.append(_StoredError(error, step, self._calls))
        raise error

    def suspend(self, numbers: list[int]) -> NoReturn:
        self.awaits = sorted({*(self.awaits or ()), *numbers})
        raise Suspended("the task will run again when its wait is over")

    async def suspend_when_idle(self, step: Step) -> NoReturn:
        numbers = await self.branches.park(step.number, self._is_over)
        if self._is_over():
            raise Suspended(_RUN_IS_OVER)
        self.suspend(numbers)

    async def settle(self) -> None:
        """After the handler has ended. Steps are costly, so those still running may finish."""
        self._has_returned = True
        if not self.attempt.canceled:
            await self.branches.until_none_is_busy()

    @property
    def overrules_handler(self) -> bool:
        return self.awaits is not None or self.error is not None

    def would_replay(self, error: BaseException | None) -> bool:
        """Whether a retry would only raise it again."""
        if isinstance(error, BaseExceptionGroup):
            return any(map(self.would_replay, error.exceptions))
        return any(error is stored.error for stored in self._stored_errors)

    def maps_behind(self, error: BaseException | None) -> list[int]:
        """The failed maps that a retry by hand should run again: not those it has gone on from."""
        causes = list(_causes_of(error))
        return [
            step.number
            for raised, step, calls_before in self._stored_errors
            if step.kind == "map" and (calls_before == self._calls or raised in causes)
        ]

    def _is_over(self) -> bool:
        attempt, is_suspended = self.attempt, self.awaits is not None
        return is_suspended or self._has_returned or attempt.canceled or attempt.ended > 0

    def _heeded(self, call: StepCall, answer: StepAnswer) -> StepAnswer:
        if answer.refusal:
            self.heed(answer.refusal, f"the {call.kind} {call.name!r}")
        return answer


def _resolve(future: asyncio.Future[StepAnswer], answer: StepAnswer) -> None:
    if not future.done():
        future.set_result(answer)


def _causes_of(error: BaseException | None) -> Iterator[BaseException]:
    unseen, seen = [error], set[int]()
    while unseen:
        if (each := unseen.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            unseen += [each.__cause__, each.__context__]
            unseen += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
            yield each
