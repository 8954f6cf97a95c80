"""Running an application's code: its hooks, and a handler inside its middleware."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from contextvars import Context, copy_context
from functools import partial, wraps
from time import monotonic
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, excused, running_attempt
from workqueue.client.current import CurrentTask
from workqueue.client.registry import Hook, name_of
from workqueue.client.workflow.run import Workflow
from workqueue.errors import InvalidInput, RedisUnavailable, Retry, SkipRetry
from workqueue.model.jsontext import write_json
from workqueue.worker.event_loop import EventLoop
from workqueue.worker.failures import failure_from
from workqueue.worker.log_records import keep_lines, label_records
from workqueue.worker.observers import Observers
from workqueue.worker.rollouts import Rollouts, is_last_misfit

logger = logging.getLogger("workqueue")

_REDIS_CALLS = 6


def _as_wrapper(middleware: Hook) -> Callable[[Attempt], Any]:
    is_async = inspect.isasyncgenfunction(middleware)
    manager = asynccontextmanager(middleware) if is_async else contextmanager(middleware)
    return lambda attempt: manager(CurrentTask(attempt))


def _on_own_loop(hook: Hook) -> Hook:
    @wraps(hook)
    def call(*args: Any) -> Any:
        return asyncio.run(hook(*args))

    return call


async def _context_after(awaitable: Awaitable[Any]) -> Context:
    await awaitable
    return copy_context()


async def _until_aborted(coroutine: Awaitable[Any], attempt: Attempt) -> Any:
    task: Any = asyncio.current_task()
    attempt.on_abort += (partial(task.get_loop().call_soon_threadsafe, task.cancel),)
    if attempt.canceled:
        task.cancel()
    try:
        return await coroutine
    finally:
        if attempt.workflow:
            await attempt.workflow.settle()


def _encode_result(result: Any, attempt: Attempt) -> str:
    try:
        if arguments := attempt.handler.arguments:
            return arguments.returns.write(result).decode()
        return write_json(result, "the result").decode()
    except InvalidInput as error:
        # The work is done, so running it again would not help.
        raise SkipRetry(str(error)) from None


def _note_error(attempt: Attempt, error: BaseException) -> None:
    attempt.has_raised = True
    if not (attempt.workflow and attempt.workflow.overrules_handler):
        attempt.failure = attempt.failure or failure_from(error, attempt)


@contextmanager
def _logging_errors(attempt: Attempt) -> Iterator[None]:
    """Inside the middleware, so that the record has whatever context that gives."""
    try:
        yield
    except BaseException as error:
        workflow = attempt.workflow
        if not (workflow and workflow.overrules_handler) or error is workflow.error:
            failure_from(error, attempt)
            attempt.logged_error = error
        raise


def _end_workflow(attempt: Attempt, workflow: Workflow) -> None:
    attempt.ended = attempt.ended or monotonic()  # so that no stray thread starts a step
    attempt.workflow = None  # the two refer to each other, and steps can be large
    if workflow.overrules_handler:
        attempt.result = None
        if workflow.error:
            attempt.failure = attempt.failure or failure_from(workflow.error, attempt)
        else:
            attempt.awaits = workflow.awaits
    elif failure := attempt.failure:
        failure.may_retry &= not workflow.would_replay(failure.exception)
        failure.failed_maps = workflow.maps_behind(failure.exception)


class Runtime:
    """A worker has one, and so has each of its child processes.

    After start(), run() and run_async() leave in an attempt its result, its failure or its waits.
    """

    run: Callable[[Attempt], None]
    run_async: Callable[[Attempt], Awaitable[None]]

    def __init__(self, app: WorkQueue) -> None:
        self._app = app
        self._registry = app.registry
        self.settings = app.settings
        self.event_loop = EventLoop()
        self.context = copy_context()  # with what the imports and the start hooks have set
        self._rollouts = Rollouts(app)
        # Handlers can fill the event loop's own executor.
        self._redis_calls = ThreadPoolExecutor(_REDIS_CALLS, "redis-call")

    def start(self) -> None:
        label_records()
        if self.settings.task_logs:
            keep_lines()
        for hook in self._registry.on_start:
            self.context.run(self._run_start_hook, hook)
        # Only now, since a hook may have registered more.
        middleware = self._registry.middleware
        self._wrappers = list(map(_as_wrapper, middleware))
        self.has_async_middleware = any(map(inspect.isasyncgenfunction, middleware))
        self.fallback = self._registry.handler_for_other_types()
        self.observers = Observers()
        self.run = self._observe if self.observers else self._run
        self.run_async = self._observe_async if self.observers else self._run_async

    def stop(self, before_each_hook: Callable[[], None] = lambda: None) -> None:
        for hook in reversed(self._registry.on_stop):
            before_each_hook()
            self.context.run(self._call_hook, hook)
        self.observers.flush()  # a restart runs no exit handlers
        self.event_loop.close()
        self._redis_calls.shutdown(wait=False)

    def tell_of_failure(self, hook: Hook, attempt: Attempt) -> None:
        if failure := attempt.failure:
            running_attempt.set(attempt)
            error = failure.as_exception()
            # A coroutine that has timed out may still block the loop that its hook would run on.
            is_blocked = inspect.iscoroutinefunction(hook) and self.event_loop.is_blocked_by(
                attempt
            )
            self._call_hook(_on_own_loop(hook) if is_blocked else hook, CurrentTask(attempt), error)

    def _run_start_hook(self, hook: Hook) -> None:
        if inspect.isawaitable(returned := hook()):
            for variable, value in self.event_loop.run(_context_after(returned)).items():
                variable.set(value)

    def _observe(self, attempt: Attempt) -> None:
        with self.observers.around(attempt):
            self._run(attempt)

    async def _observe_async(self, attempt: Attempt) -> None:
        with self.observers.around(attempt):
            await self._run_async(attempt)

    def _run(self, attempt: Attempt) -> None:
        running_attempt.set(attempt)
        try:
            if attempt.entry.steps or (attempt.entry.parents and not attempt.entry.parent_results):
                with excused(attempt):
                    self._fetch_inputs(attempt)
            result = self._call_wrapped(attempt) if self._wrappers else self._call_handler(attempt)
            if result is not None:
                attempt.result = _encode_result(result, attempt)
        except BaseException as error:
            _note_error(attempt, error)
            if is_last_misfit(attempt):
                with excused(attempt):
                    self._rollouts.spare(attempt)
        if attempt.workflow:
            _end_workflow(attempt, attempt.workflow)

    async def _run_async(self, attempt: Attempt) -> None:
        try:
            if attempt.entry.steps or (attempt.entry.parents and not attempt.entry.parent_results):
                await self._off_the_loop(self._fetch_inputs, attempt)
            if self._wrappers:
                result = await self._await_wrapped(attempt)
            else:
                result = await attempt.handler.call(attempt.entry)
            if result is not None:
                attempt.result = _encode_result(result, attempt)
        except BaseException as error:
            _note_error(attempt, error)
            if is_last_misfit(attempt):
                with suppress(asyncio.CancelledError):
                    await self._off_the_loop(self._rollouts.spare, attempt)
        if workflow := attempt.workflow:
            with suppress(asyncio.CancelledError):
                await workflow.settle()
            _end_workflow(attempt, workflow)

    async def _off_the_loop(self, call: Callable[[Attempt], None], attempt: Attempt) -> None:
        with excused(attempt):
            await asyncio.get_running_loop().run_in_executor(self._redis_calls, call, attempt)

    def _call_handler(self, attempt: Attempt) -> Any:
        result = attempt.handler.call(attempt.entry)
        # Such as an async def behind a plain decorator, which would otherwise never run.
        if result is not None and inspect.isawaitable(result):
            return self.event_loop.run(_until_aborted(result, attempt))
        return result

    def _call_wrapped(self, attempt: Attempt) -> Any:
        with ExitStack() as stack:
            for wrapper in self._wrappers:
                manager = wrapper(attempt)
                if isinstance(manager, AbstractAsyncContextManager):
                    manager = self.event_loop.entered(manager)
                stack.enter_context(manager)
            with _logging_errors(attempt):
                return self._call_handler(attempt)
        return None

    async def _await_wrapped(self, attempt: Attempt) -> Any:
        async with AsyncExitStack() as stack:
            for wrapper in self._wrappers:
                manager = wrapper(attempt)
                if isinstance(manager, AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            with _logging_errors(attempt):
                return await attempt.handler.call(attempt.entry)
        return None

    def _fetch_inputs(self, attempt: Attempt) -> None:
        entry, store = attempt.entry, self._app.store
        try:
            if entry.parents and not entry.parent_results:
                entry.parent_results = store.tasks.parent_results(entry.id, entry.parents)
            if entry.steps:
                attempt.workflow = Workflow(attempt, store.steps.read(entry.id, entry.steps))
        except RedisUnavailable as error:
            cause = f"cannot read its steps or its parents' results: {error}"
            raise Retry(cause, delay=1, count=False) from None

    def _call_hook(self, hook: Hook, *args: Any) -> None:
        try:
            self.event_loop.call(hook, *args)
        except BaseException:
            logger.exception("The hook %s failed", name_of(hook))
