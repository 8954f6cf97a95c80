"""A handler's sleep() and receive()."""

from datetime import timedelta
from typing import Any, Literal

from pydantic import TypeAdapter

from workqueue.client.workflow.run import Workflow
from workqueue.model.jsontext import load_json
from workqueue.model.options import wait_ms
from workqueue.model.validation import Seconds
from workqueue.store.protocol import Step, StepAnswer

_check_seconds = TypeAdapter[float](Seconds).validate_python


class Wait:
    """It is numbered when it is made, so waits that are passed to gather() keep their order."""

    def __init__(
        self, workflow: Workflow, kind: Literal["sleep", "receive"], name: str, seconds: object
    ) -> None:
        self._workflow = workflow
        self._call = workflow.begin(kind, name)
        if seconds is not None or kind == "sleep":
            subject = f"the wait of {kind}({name!r})"
            length = workflow.checked(_check_seconds, _not_negative(seconds), subject)
            self._call.wait = wait_ms(length) or 0

    def run(self) -> Any:
        workflow = self._workflow
        step, value = workflow.take_stored(self._call) or _step_in(workflow.ask(self._call))
        if not step.ended:
            workflow.suspend([step.number])
        return self._outcome(step, value)

    async def arun(self) -> Any:
        workflow, call = self._workflow, self._call
        with workflow.branches:
            step, value = workflow.take_stored(call) or _step_in(await workflow.aask(call))
        if not step.ended:
            await workflow.suspend_when_idle(step)
        return self._outcome(step, value)

    def _outcome(self, step: Step, value: bytes) -> Any:
        if step.has_timed_out:
            error = TimeoutError(f"the signal {step.name!r} did not come in time")
            self._workflow.raise_stored(error, step)
        return load_json(value) if value else None


def _step_in(answer: StepAnswer) -> tuple[Step, bytes]:
    assert answer.step is not None
    return answer.step, (answer.value or "").encode()


def _not_negative(seconds: object) -> object:
    """A wait worked out from a deadline is negative once that has passed."""
    seconds = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
    return 0 if isinstance(seconds, int | float) and seconds < 0 else seconds
