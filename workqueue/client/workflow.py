"""One run's steps and waits: replaying those that are stored, storing new ones, and suspending."""

import asyncio
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from datetime import timedelta
from queue import SimpleQueue
from time import monotonic
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError

from workqueue.client.branches import Branches
from workqueue.client.context import Attempt
from workqueue.client.returns import Returns
from workqueue.errors import InvalidInput, SkipRetry
from workqueue.model.fields import TaskType
from workqueue.model.jsontext import load_json
from workqueue.model.options import wait_ms
from workqueue.model.validation import Seconds, explain
from workqueue.model.views import StepKind
from workqueue.store import refusal_text
from workqueue.store.protocol import Step, StepAnswer, StepCall

_check_name = TypeAdapter[str](TaskType).validate_python
_check_seconds = TypeAdapter[float](Seconds).validate_python
_inside_step = ContextVar[str | None]("workqueue_step", default=None)
_RUN_IS_OVER = "this run of the task is over"
_making = threading.Lock()


class Suspended(BaseException):
    """Unwinds a handler that must wait. Catching it changes nothing: the run is over."""


def _resolve(future: asyncio.Future[StepAnswer], answer: StepAnswer) -> None:
    if not future.done():
        future.set_result(answer)


class Workflow:
    """Once it `awaits` something or has met a `misuse`, that is how the run ends, whatever the
    handler does next.
    """

    def __init__(self, attempt: Attempt, stored: Sequence[tuple[Step, bytes]] = ()) -> None:
        self.attempt = attempt
        self.awaits: list[int] | None = None
        self.misuse: SkipRetry | None = None
        self._stored_errors: list[BaseException] = []
        self.branches = Branches()
        self._stored = {(step.kind, step.name, step.nth): (step, value) for step, value in stored}
        self._names: set[str] = set()
        self._repeats = Counter[tuple[StepKind, str]]()
        self._has_returned = False

    @staticmethod
    def of(attempt: Attempt) -> Workflow:
        if attempt.workflow is None:
            with _making:
                attempt.workflow = attempt.workflow or Workflow(attempt)
        return attempt.workflow

    @property
    def overrules_handler(self) -> bool:
        return self.awaits is not None or self.misuse is not None

    def would_replay(self, error: BaseException | None) -> bool:
        """Whether a retry would only raise it again."""
        if isinstance(error, BaseExceptionGroup):
            return any(map(self.would_replay, error.exceptions))
        return any(error is stored for stored in self._stored_errors)

    def step(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        call, returns = self.begin("step", name), self._returns_of(name, function)
        if stored := self.take_stored(call):
            return returns.read(stored[1], f"the step {name!r}")
        began, outer = monotonic(), _inside_step.set(name)
        try:
            result = function(*args, **kwargs)
        finally:
            _inside_step.reset(outer)
        if inspect.iscoroutine(result):
            result.close()
            self.fail(f"the step {name!r} is async, so call it with `await task.astep(...)`")
        value = self._fill_in(call, returns, result, began)
        answer = self._ask(call)
        return returns.read(answer.value.encode(), name) if answer.value else value

    async def astep(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Any:
        call, returns = self.begin("step", name), self._returns_of(name, function)
        if stored := self.take_stored(call):
            return returns.read(stored[1], f"the step {name!r}")
        with self.branches:
            began, outer = monotonic(), _inside_step.set(name)
            try:
                if inspect.iscoroutinefunction(function):
                    result = await function(*args, **kwargs)
                else:
                    result = await asyncio.to_thread(function, *args, **kwargs)
                    result = await result if inspect.isawaitable(result) else result
            finally:
                _inside_step.reset(outer)
            value = self._fill_in(call, returns, result, began)
            answer = await self._aask(call)
        return returns.read(answer.value.encode(), name) if answer.value else value

    def wait(self, kind: StepKind, name: str, seconds: object) -> Any:
        call = self._begin_wait(kind, name, seconds)
        step, value = self.take_stored(call) or _step_in(self._ask(call))
        if not step.ended:
            self.suspend([step.number])
        return self._end_wait(step, value)

    async def await_(self, kind: StepKind, name: str, seconds: object) -> Any:
        call = self._begin_wait(kind, name, seconds)
        with self.branches:
            step, value = self.take_stored(call) or _step_in(await self._aask(call))
        if not step.ended:
            await self.suspend_when_idle(step)
        return self._end_wait(step, value)

    async def settle(self) -> None:
        """After the handler has ended. Steps are costly, so those still running may finish."""
        self._has_returned = True
        if not self.attempt.canceled:
            await self.branches.until_none_is_busy()

    def begin(self, kind: StepKind, name: str) -> StepCall:
        if self._is_over():
            raise Suspended(_RUN_IS_OVER)
        if self.misuse:
            raise self.misuse
        name = self._checked(_check_name, name, f"the name of a {kind}")
        if kind != "step" and (outer := _inside_step.get()):
            self.fail(f"{kind}() cannot wait inside the step {outer!r}; call it between steps")
        if kind in ("sleep", "receive"):
            self._repeats[kind, name] += 1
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

    def fail(self, message: str) -> NoReturn:
        self.misuse = self.misuse or SkipRetry(message)
        raise self.misuse from None

    def raise_for_good(self, error: BaseException) -> NoReturn:
        self._stored_errors.append(error)
        raise error

    def heed(self, refusal: str | None, subject: str) -> None:
        if refusal == "lost":
            self.suspend([])
        if refusal:
            self.fail(f"{subject} is refused: {refusal_text(refusal)}")

    def suspend(self, numbers: list[int]) -> NoReturn:
        self.awaits = sorted({*(self.awaits or ()), *numbers})
        raise Suspended("the task will run again when its wait is over")

    async def suspend_when_idle(self, step: Step) -> NoReturn:
        numbers = await self.branches.park(step.number, self._is_over)
        if self._is_over():
            raise Suspended(_RUN_IS_OVER)
        self.suspend(numbers)

    def _is_over(self) -> bool:
        attempt = self.attempt
        is_suspended = self.awaits is not None
        return is_suspended or self._has_returned or attempt.canceled or attempt.ended > 0

    def _checked[T](self, check: Callable[[Any], T], value: object, subject: str) -> T:
        try:
            return check(value)
        except ValidationError as error:
            self.fail(explain(error, lambda _: subject))

    def _returns_of(self, name: str, function: Callable[..., Any]) -> Returns:
        if not callable(function):
            if inspect.iscoroutine(function):
                function.close()
            self.fail(
                f"the step {name!r} takes a function and then its arguments, not a call's result"
            )
        return Returns.of(function)

    def _fill_in(self, call: StepCall, returns: Returns, result: Any, began: float) -> Any:
        """Returns the value as a replay would give it."""
        try:
            stored = returns.write(result)
            value = returns.read(stored, "its function")
        except InvalidInput as error:
            self.fail(f"the step {call.name!r} cannot be stored: {error}")
        call.value, call.took = stored.decode(), round((monotonic() - began) * 1000)
        return value

    def _begin_wait(self, kind: StepKind, name: str, seconds: Any) -> StepCall:
        call = self.begin(kind, name)
        if seconds is not None or kind == "sleep":
            subject = f"the wait of {kind}({name!r})"
            call.wait = wait_ms(self._checked(_check_seconds, _not_negative(seconds), subject)) or 0
        return call

    def _end_wait(self, step: Step, value: bytes) -> Any:
        if step.has_timed_out:
            self.raise_for_good(TimeoutError(f"the signal {step.name!r} did not come in time"))
        return load_json(value) if value else None

    def _ask(self, call: StepCall) -> StepAnswer:
        answers = SimpleQueue[StepAnswer]()
        self.attempt.claim.host.send_step(self.attempt, call, answers.put)
        return self._heeded(call, answers.get())

    async def _aask(self, call: StepCall) -> StepAnswer:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[StepAnswer] = loop.create_future()
        self.attempt.claim.host.send_step(
            self.attempt, call, lambda answer: loop.call_soon_threadsafe(_resolve, future, answer)
        )
        return self._heeded(call, await future)

    def _heeded(self, call: StepCall, answer: StepAnswer) -> StepAnswer:
        if answer.refusal:
            self.heed(answer.refusal, f"the {call.kind} {call.name!r}")
        return answer


def _step_in(answer: StepAnswer) -> tuple[Step, bytes]:
    assert answer.step is not None
    return answer.step, (answer.value or "").encode()


def _not_negative(seconds: Any) -> Any:
    """A wait worked out from a deadline is negative once that has passed."""
    seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
    return 0 if isinstance(seconds, int | float) and seconds < 0 else seconds
