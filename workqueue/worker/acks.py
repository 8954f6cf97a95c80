"""Ended attempts, on their way to logs.txt, the counters and then Redis."""

import logging
from collections import deque
from collections.abc import Callable
from itertools import groupby
from operator import attrgetter

from msgspec import Struct, json

from workqueue.client.app import WorkQueue
from workqueue.client.context import Attempt, Failure
from workqueue.model.text import one_line
from workqueue.store.protocol import Completion, Report
from workqueue.worker.failure_hooks import FailureHooks
from workqueue.worker.failures import failure_report
from workqueue.worker.runtime import Runtime
from workqueue.worker.step_calls import PendingCall
from workqueue.worker.tally import Tally
from workqueue.worker.task_log import TaskLog, log_line

logger = logging.getLogger("workqueue.task")

_MAX_ACKS = 1000
_MAX_ACK_BYTES = 4 * 1024 * 1024
_MAX_LOG_BYTES = 16 * 1024  # as in lua/lib/logs.lua
_LARGE_RESULT = _MAX_ACK_BYTES // _MAX_ACKS

_token_of = attrgetter("claim.token")


def _take_log(attempt: Attempt) -> str | None:
    """Its unsent lines, without those that Redis would drop at once."""
    unsent, lines, size = attempt.log_lines or deque(), list[bytes](), 0
    for line in reversed([unsent.popleft() for _ in range(len(unsent))]):
        if size <= _MAX_LOG_BYTES:
            lines.append(json.encode(line) + b"\n")
            size += len(lines[-1])
    return b"".join(reversed(lines)).decode() or None


class AckBatch(Struct):
    """As much as one round trip reports. `attempts` are those that it lets go of."""

    reports: list[Report] = []
    completions: list[Completion] = []
    step_calls: list[PendingCall] = []
    attempts: list[Attempt] = []
    size: int = 0

    def is_full(self) -> bool:
        count = max(len(self.attempts), len(self.reports), len(self.step_calls))
        return count >= _MAX_ACKS or self.size >= _MAX_ACK_BYTES


class Acks:
    """Keeps each report until Redis has it. It belongs to the worker's loop."""

    def __init__(self, app: WorkQueue, runtime: Runtime, on_loop: Callable[..., None]) -> None:
        self._log = TaskLog(app.settings.log_file)
        self.tally = Tally(app)
        self.hooks = FailureHooks(app.registry.on_failure, runtime, self.add, on_loop)
        self.batches: deque[AckBatch] = deque()
        self.has_paused_limit = False

    def add(self, report: Report, attempt: Attempt | None = None) -> None:
        if attempt and attempt.log_lines:
            self.add_news(attempt)
        batch = self._open_batch()
        batch.reports.append(report)
        batch.size += len(report.traceback or report.logs or "")
        if attempt:
            batch.attempts.append(attempt)
            if report.runs_on and attempt.has_returned:  # as while its failure hooks ran
                self.add_late_return(attempt)

    def add_late_return(self, attempt: Attempt) -> None:
        """The handler of an attempt that was canceled or timed out has ended after all."""
        report = Report(attempt.entry.id, attempt.claim.token, "returned")
        report.has_finished = not attempt.has_raised
        self.add(report)

    def add_news(self, attempt: Attempt) -> None:
        report = Report(attempt.entry.id, attempt.claim.token, "news")
        report.progress, report.logs = attempt.progress, _take_log(attempt)
        self.add(report)

    def add_step_call(self, pending: PendingCall) -> None:
        batch = self._open_batch()
        batch.step_calls.append(pending)
        batch.size += len(pending.call.value or "")

    def suspend(self, attempt: Attempt) -> None:
        """It is neither logged nor counted, since its task goes on."""
        if not attempt.awaits:
            return self.release(attempt)
        report = Report(attempt.entry.id, attempt.claim.token, "suspend", awaits=attempt.awaits)
        return self.add(report, attempt)

    def release(self, attempt: Attempt, *, needs_handler: bool = False) -> None:
        report = Report(attempt.entry.id, attempt.claim.token, "release")
        report.has_started, report.needs_handler = attempt.started > 0, needs_handler
        self.add(report, attempt)

    def record(self, attempts: list[Attempt]) -> None:
        if self._log.is_on:
            self._log.write([log_line(attempt) for attempt in attempts])
        self.tally.count(attempts)
        if logger.isEnabledFor(logging.DEBUG):
            for attempt in attempts:
                task = f"{attempt.entry.id} ({one_line(attempt.entry.type)})"
                outcome = "failed" if attempt.failure else "completed"
                milliseconds = (attempt.ended - attempt.started) * 1000
                logger.debug("Task %s %s in %.1f ms", task, outcome, milliseconds)
        for token, same_claim in groupby(attempts, _token_of):
            without_result, with_result = [], []
            for attempt in same_claim:
                if attempt.log_lines:
                    self.add_news(attempt)
                if attempt.failure:
                    self._add_failure(attempt, attempt.failure)
                elif not attempt.result:
                    without_result.append(attempt)
                elif len(attempt.result) > _LARGE_RESULT:
                    self._add_completed(token, [attempt])
                else:
                    with_result.append(attempt)
            for completed in filter(None, (without_result, with_result)):
                self._add_completed(token, completed)

    def _open_batch(self) -> AckBatch:
        if not self.batches or self.batches[-1].is_full():
            self.batches.append(AckBatch())
        return self.batches[-1]

    def _add_completed(self, token: str, attempts: list[Attempt]) -> None:
        results = {attempt.entry.id: attempt.result for attempt in attempts if attempt.result}
        result_bytes = sum(map(len, results.values()))
        size = result_bytes + sum([attempt.size for attempt in attempts])
        ids = [attempt.entry.id for attempt in attempts]
        batch = self._open_batch()
        batch.completions.append(Completion(token, ids, size, results or None))
        batch.attempts += attempts
        batch.size += result_bytes

    def _add_failure(self, attempt: Attempt, failure: Failure) -> None:
        report = failure_report(attempt, failure)
        self.has_paused_limit |= report.pause is not None
        if report.verdict == "fail" and not failure.is_cancel:
            self.hooks.add(report, attempt)
        else:
            self.add(report, attempt)

    def close(self) -> None:
        self.hooks.close()
        self._log.close()
