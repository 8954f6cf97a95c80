"""From what a handler raised to what is logged, stored and done about it."""

import logging
import random
import sys
import threading
import traceback
from itertools import takewhile
from types import CodeType

from workqueue.client.context import Attempt, Failure, running_attempt
from workqueue.client.registry import Misfit
from workqueue.errors import Retry, SkipRetry
from workqueue.model.text import digest, inert_lines, one_line, shorten
from workqueue.model.validation import MAX_SECONDS
from workqueue.store.protocol import Report, encode_type
from workqueue.worker.causes import cause_of, is_own, message_of, without_particulars

logger = logging.getLogger("workqueue.task")

_MAX_ERROR = 2000
_MAX_TRACEBACK = 10_000
_JITTER = 1.25
_MAX_BACKOFF = 600 / _JITTER
_MAX_CACHED_STACKS = 500

_stacks: dict[tuple[tuple[CodeType, int], ...], str] = {}


def failure_from(error: BaseException, attempt: Attempt) -> Failure:
    kind, message = type(error).__name__, message_of(error)
    if not message or isinstance(error, KeyError | SystemExit):
        message = f"{kind}: {message}".removesuffix(": ")
    failure = Failure(shorten(message, _MAX_ERROR), kind, exception=error, cause=cause_of(error))
    failure.error_type = shorten(f"{type(error).__module__}.{type(error).__qualname__}", _MAX_ERROR)
    if isinstance(error, Retry):
        failure.delay, failure.uses_retry, failure.is_deliberate = error.delay, error.count, True
        failure.pause_limit = _limit_to_pause(error.pause_limit, attempt)
        return failure
    is_retried = isinstance(error, (Misfit, *attempt.handler.retry_on))
    failure.may_retry = is_retried and not isinstance(error, SkipRetry)
    failure.traceback = shorten(_format_traceback(error), _MAX_TRACEBACK)
    if not attempt.canceled and error is not attempt.logged_error:
        log_failure(attempt, failure)
    return failure


def _limit_to_pause(wanted: bool | str, attempt: Attempt) -> bool | str:
    """A name that is none of its limits' must not leave the vendor unprotected."""
    if not isinstance(wanted, str) or wanted in attempt.handler.limits:
        return wanted
    if wanted != attempt.entry.type:
        names = one_line(attempt.entry.type), one_line(wanted)
        logger.warning("Task %s has no limit named %s, so all its limits are paused", *names)
    return True


def _format_traceback(error: BaseException) -> str:
    top = error.__traceback__
    while top and top.tb_next and is_own(top.tb_frame):
        top = top.tb_next
    if error.__cause__ or error.__context__ or isinstance(error, BaseExceptionGroup):
        return "".join(traceback.format_exception(type(error), error, top)).rstrip()
    # Formatting a stack costs as much as fifty tasks, and in an outage it is the same each time.
    frames, step = [], top
    while step:
        frames.append((step.tb_frame.f_code, step.tb_lasti))
        step = step.tb_next
    stack = _stacks.get(tuple(frames))
    if stack is None:
        if len(_stacks) >= _MAX_CACHED_STACKS:
            _stacks.clear()
        stack = _stacks[tuple(frames)] = "".join(traceback.format_tb(top))
    last_lines = "".join(traceback.format_exception_only(error)).rstrip()
    return f"Traceback (most recent call last):\n{stack}{last_lines}"


def stack_of(thread: threading.Thread) -> str:
    """Where the application's code is on that thread, for a log."""
    frame = sys._current_frames().get(thread.ident or 0)
    frames = takewhile(
        lambda each: not is_own(each[0]), traceback.walk_stack(frame) if frame else ()
    )
    lines = traceback.StackSummary.extract(frames).format()
    return inert_lines("".join(reversed(lines)).rstrip())


def log_failure(attempt: Attempt, failure: Failure) -> None:
    if not logger.isEnabledFor(logging.ERROR):
        return
    error, entry = failure.exception, attempt.entry
    with running_attempt.set(attempt):  # a time-out or a crash is logged from another thread
        record = logger.makeRecord(
            logger.name,
            logging.ERROR,
            __file__,
            0,
            "Task %s (%s) failed: %s",
            (entry.id, one_line(entry.type), one_line(failure.message)),
            (type(error), error, error.__traceback__) if error and failure.traceback else None,
        )
        if failure.traceback:
            record.exc_text = inert_lines(failure.traceback)
        logger.handle(record)


def _backoff(attempt: Attempt) -> float:
    first: float = attempt.option("backoff") or 0
    doubled = first * 2.0 ** min(attempt.entry.retried, 64)
    stretch, longest = random.uniform(1, _JITTER), attempt.option("max_backoff")
    if longest is None:
        return min(doubled, max(first, _MAX_BACKOFF)) * stretch
    return min(doubled * stretch, float(longest))


def failure_report(attempt: Attempt, failure: Failure) -> Report:
    entry, retries_left = attempt.entry, attempt.retries - failure.uses_retry
    report = Report(entry.id, attempt.claim.token, "fail", failure.message, failure.traceback)
    report.runs_on, report.is_for_crash = failure.runs_on, failure.is_for_crash
    report.error_type = failure.error_type
    delay = _backoff(attempt) if failure.delay is None else failure.delay
    delay_ms = round(min(delay, MAX_SECONDS) * 1000)
    if limit := failure.pause_limit:
        report.pause = delay_ms
        report.paused_limit = encode_type(limit) if isinstance(limit, str) else None
    if failure.may_retry and retries_left >= 0:
        report.verdict, report.retries_left, report.delay = "retry", retries_left, delay_ms
    else:
        cause = failure.cause or without_particulars(failure.message)
        report.group = digest(f"{entry.type}\n{failure.kind}\n{cause}")
        report.failed_maps = failure.failed_maps
    return report
