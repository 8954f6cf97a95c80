"""A handler's step(): replaying its value, or calling its function and storing that."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from workqueue.client.function import Enqueuer
from workqueue.client.handle import TaskHandle
from workqueue.client.returns import Returns
from workqueue.client.workflow.run import Workflow, inside_step
from workqueue.errors import InvalidInput
from workqueue.store import load_result
from workqueue.store.protocol import StepAnswer

# Before a task's id, where a step's value is the handle of a task that it has enqueued.
_HANDLE = b"@"


class StepRun:
    def __init__(self, workflow: Workflow, name: str, function: Callable[..., Any]) -> None:
        self._workflow = workflow
        self._call = workflow.begin("step", name)
        self._subject = f"the step {name!r}"
        if not callable(function):
            if inspect.iscoroutine(function):
                function.close()
            workflow.fail(
                f"{self._subject} takes a function and then its arguments, not a call's result"
            )
        self._function = function
        self._returns = Returns.of(function)
        self._began = monotonic()

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        if stored := self._workflow.take_stored(self._call):
            return self._read(stored[1], self._subject)
        with inside_step.set(self._call.name):
            result = self._function(*args, **kwargs)
        if inspect.iscoroutine(result):
            result.close()
            self._workflow.fail(f"{self._subject} is async, so use `await task.astep(...)`")
        return self._outcome(self._write(result), self._workflow.ask(self._call))

    async def arun(self, /, *args: Any, **kwargs: Any) -> Any:
        if stored := self._workflow.take_stored(self._call):
            return self._read(stored[1], self._subject)
        with self._workflow.branches:
            with inside_step.set(self._call.name):
                if inspect.iscoroutinefunction(self._function):
                    result = await self._function(*args, **kwargs)
                else:
                    result = await asyncio.to_thread(partial(self._function, *args, **kwargs))
                    result = await result if inspect.isawaitable(result) else result
            return self._outcome(self._write(result), await self._workflow.aask(self._call))

    def _write(self, result: Any) -> Any:
        """Puts it in the call, and returns it as a replay would."""
        try:
            is_handle = isinstance(result, TaskHandle)
            stored = _HANDLE + result.id.encode() if is_handle else self._returns.write(result)
            value = self._read(stored, "its function")
        except InvalidInput as error:
            self._workflow.fail(f"{self._subject} cannot be stored: {error}")
        self._call.value = stored.decode()
        self._call.took = round((monotonic() - self._began) * 1000)
        return value

    def _outcome(self, own: Any, answer: StepAnswer) -> Any:
        """A value that Redis had already comes first."""
        return self._read(answer.value.encode(), self._subject) if answer.value else own

    def _read(self, stored: bytes, subject: str) -> Any:
        if not stored.startswith(_HANDLE):
            return self._returns.read(stored, subject)
        owner = getattr(self._function, "__self__", None)
        read_result = owner.read_result if isinstance(owner, Enqueuer) else load_result
        admin = self._workflow.attempt.claim.host.app.admin
        return TaskHandle(admin, stored.removeprefix(_HANDLE).decode(), read_result)
