"""Ended attempts, on their way to logs.txt, the counters and then Redis."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from workqueue.client.context import Attempt, Failure
from workqueue.model.counters import Counters
from workqueue.model.text import one_line
from workqueue.store.protocol import Completion, Report
from workqueue.worker.failures import failure_report
from workqueue.worker.runtime import Runtime
from workqueue.worker.serial_executor import SerialExecutor
from workqueue.worker.task_log import TaskLog, log_line

logger = logging.getLogger("workqueue.task")

_MAX_ACKS = 1000
_MAX_ACK_BYTES = 4 * 1024 * 1024
_LARGE_RESULT = _MAX_ACK_BYTES // _MAX_ACKS

_token_of = attrgetter("claim.token")


class AckBatch(Struct):
    """As much as one round trip reports. `attempts` are those that it lets go of."""

    reports: list[Report] = []
    completions: list[Completion] = []
    attempts: list[Attempt] = []
    size: int = 0

    def is_full(self) -> bool:
        count = max(len(self.attempts), len(self.reports))
        return count >= _MAX_ACKS or self.size >= _MAX_ACK_BYTES


class Acks:
    """Keeps each report until Redis has it. It belongs to the worker's loop."""

    def __init__(
        self, log: TaskLog, counters: Counters, hooks: Runtime | None, on_loop: Callable[..., None]
    ) -> None:
        self._log = log
        self._counters = counters
        self._hooks = hooks
        self._on_loop = on_loop
        self._hook_thread = SerialExecutor("failure-hooks")
        self.batches: deque[AckBatch] = deque()

    def add(self, report: Report, attempt: Attempt | None = None) -> None:
        batch = self._open_batch()
        batch.reports.append(report)
        batch.size += len(report.traceback or "")
        if attempt:
            batch.attempts.append(attempt)

    def release(self, attempt: Attempt) -> None:
        entry, token = attempt.entry, attempt.claim.token
        self.add(Report(entry.id, token, "release", has_started=attempt.started > 0), attempt)

    def record(self, attempts: list[Attempt]) -> None:
        if self._log.is_on:
            self._log.write([log_line(attempt) for attempt in attempts])
        self._count(attempts)
        if logger.isEnabledFor(logging.DEBUG):
            for attempt in attempts:
                task = f"{attempt.entry.id} ({one_line(attempt.entry.type)})"
                outcome = "failed" if attempt.failure else "completed"
                milliseconds = (attempt.ended - attempt.started) * 1000
                logger.debug("Task %s %s in %.1f ms", task, outcome, milliseconds)
        for token, same_claim in groupby(attempts, _token_of):
            completed = []
            for attempt in same_claim:
                if attempt.failure:
                    self._add_failure(attempt, attempt.failure)
                elif attempt.result and len(attempt.result) > _LARGE_RESULT:
                    self._add_completed(token, [attempt])
                else:
                    completed.append(attempt)
            if completed:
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
        if report.verdict == "fail" and self._hooks and not failure.is_cancel:
            self._hook_thread.add(partial(self._tell_hooks, self._hooks, report, attempt))
        else:
            self.add(report, attempt)

    def _tell_hooks(self, hooks: Runtime, report: Report, attempt: Attempt) -> None:
        # Before the report, so that a crash here repeats the hooks rather than losing them.
        hooks.tell_of_failure(attempt)
        self._on_loop(partial(self.add, report, attempt))

    def _count(self, attempts: list[Attempt]) -> None:
        by_type: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            by_type.setdefault(attempt.entry.type, []).append(attempt)
        for task_type, same in by_type.items():
            self._counters.count(
                task_type,
                failed=len([attempt for attempt in same if attempt.failure]),
                waits=[abs(each.claim.claimed_at - each.entry.ready_at) / 1e6 for each in same],
                runs=[attempt.ended - attempt.started for attempt in same],
            )

    def close(self) -> None:
        self._hook_thread.close()
        self._log.close()
