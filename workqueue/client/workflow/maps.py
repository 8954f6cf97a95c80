"""A handler's map(): enqueueing its children once, and reading what became of them."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from typing import Any

from workqueue.client.context import excused
from workqueue.client.function import Enqueuer
from workqueue.client.submit import TaskRequest, prepare_all
from workqueue.client.workflow.run import Workflow
from workqueue.errors import InvalidInput, RedisFull, RedisUnavailable, Retry, TaskFailed
from workqueue.store import MapCall, NewTask, failure_in, load_result
from workqueue.store.protocol import Step, StepCall

type Child = Enqueuer[..., Any] | str
type Items = Iterable[Mapping[str, Any]]

_NOT_FOR_CHILDREN = {"fingerprint": "id", "unique": "unique", "depends_on": "depends_on"}
_RECONNECT_PAUSE = 0.25
_FULL_PAUSE = 1.0


def run_map(workflow: Workflow, name: str, task: Child, items: Items, allow_failure: bool) -> Any:
    outcome = _Map(workflow, workflow.begin("map", name), task, allow_failure).advance(items)
    if isinstance(outcome, Step):
        workflow.suspend([outcome.number])
    return outcome


async def run_amap(
    workflow: Workflow, name: str, task: Child, items: Items, allow_failure: bool
) -> Any:
    of_map = _Map(workflow, workflow.begin("map", name), task, allow_failure)
    with workflow.branches:
        outcome = await asyncio.to_thread(of_map.advance, items)
    if isinstance(outcome, Step):
        await workflow.suspend_when_idle(outcome)
    return outcome


class _Map:
    """It calls Redis itself, as an enqueue does, since its children may be many."""

    def __init__(
        self, workflow: Workflow, call: StepCall, task: Child, allow_failure: bool
    ) -> None:
        self._workflow = workflow
        self._attempt = workflow.attempt
        self._app = workflow.attempt.claim.host.app
        self._call = call
        self._task = task
        self._allow_failure = allow_failure
        self._subject = f"the map {call.name!r}"
        if not isinstance(task, Enqueuer | str):
            workflow.fail(f"{self._subject} takes a function under @wq.task, or a task's type")

    def advance(self, items: Items) -> list[Any] | Step:
        """The results, or else the step to wait for."""
        is_new = not self._workflow.has_begun(self._call)
        step, _ = self._workflow.take_stored(self._call) or (None, None)
        listed = [] if step and not step.runs_again else list(items)
        children = self._prepare(listed) if is_new else None  # so that a bad list stores nothing
        while True:
            try:
                with excused(self._attempt):
                    if step is None or step.runs_again:
                        step = self._make_children(listed, children)
                    if not step.ended:
                        return step
                    outcomes = self._app.store.steps.read_outcomes(self._call.id, step)
                return self._results(step, outcomes)
            except RedisFull as error:
                # Its children may need this thread, and only they can make room.
                cause = f"{self._subject} must wait for room: {error}"
                self._workflow.end_with(Retry(cause, delay=_FULL_PAUSE, count=False))
            except RedisUnavailable:
                # Like a step, it outlasts an outage. Every call is safe to send again.
                if self._attempt.canceled or self._attempt.claim.host.stopping:
                    self._workflow.suspend([])
                with excused(self._attempt):
                    time.sleep(_RECONNECT_PAUSE)

    def _make_children(
        self, items: list[Mapping[str, Any]], children: list[NewTask] | None
    ) -> Step:
        store, worker = self._app.store.steps, self._attempt.claim.host.worker_id
        call = MapCall(worker, self._call, len(items), self._allow_failure)
        answer = store.open_map(call)
        if (step := answer.step) and step.made < (step.children or 0):
            if children is None:
                children = self._prepare(items) if step.children == len(items) else []
            if answer.has_turn:
                answer = store.check_children(call, children)
            if not answer.refusal:
                answer = store.make_children(call, step, children)
        item = "" if answer.index is None else f"item {answer.index} of "
        self._workflow.heed(answer.refusal, item + self._subject)
        assert answer.step is not None
        return answer.step

    def _prepare(self, items: list[Mapping[str, Any]]) -> list[NewTask]:
        try:
            children = prepare_all(self._app.registry, map(self._request, items), "item {}".format)
        except InvalidInput as error:
            self._workflow.fail(f"{self._subject} is refused: {error}")
        for field, option in _NOT_FOR_CHILDREN.items():
            if children and field in children[0].options:
                self._workflow.fail(f"{self._subject} cannot give its children the option {option}")
        return children

    def _request(self, item: Mapping[str, Any]) -> TaskRequest:
        if not isinstance(item, Mapping):
            raise InvalidInput(f"it must be a dict of arguments by name, not {type(item).__name__}")
        if isinstance(self._task, str):
            return TaskRequest.parse({"type": self._task, "payload": item})
        return self._task.request(item)

    def _results(self, step: Step, outcomes: list[bytes]) -> list[Any]:
        self._workflow.heed("too_large" if step.is_too_large else None, self._subject)
        if not all(outcomes):
            self._workflow.suspend([])  # the task was deleted meanwhile
        read = load_result if isinstance(self._task, str) else self._task.read_result
        results = [failure_in(outcome) or read(outcome) for outcome in outcomes]
        if step.failed and not self._allow_failure:
            at = next(at for at, each in enumerate(results) if isinstance(each, TaskFailed))
            results[at].add_note(f"That is item {at} of {self._subject}: task {step.prefix}.{at}")
            self._workflow.raise_stored(results[at], step)
        return results
