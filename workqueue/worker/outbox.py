"""Ended attempts, on their way to logs.txt, the meter and then Redis."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from workqueue.context import Attempt
from workqueue.meter import Meter
from workqueue.store.wire import Report
from workqueue.worker.failures import fill_in_failure
from workqueue.worker.runtime import Runtime
from workqueue.worker.task_log import TaskLog, log_line

_MOST_REPORTS = 1000
_MOST_REPORT_BYTES = 4 * 1024 * 1024


class Outbox:
    """Keeps each report until Redis has it. It belongs to the worker's loop."""

    def __init__(
        self, log: TaskLog, meter: Meter, hooks: Runtime | None, on_loop: Callable[..., None]
    ) -> None:
        self._log = log
        self._meter = meter
        self._hooks = hooks
        self._on_loop = on_loop
        self._hook_thread = ThreadPoolExecutor(1, "failure-hooks")
        self._reports: list[Report] = []
        self._attempts: list[Attempt | None] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._reports)

    def add(self, report: Report, attempt: Attempt | None = None) -> None:
        """`attempt` is the one that this report lets go of."""
        self._reports.append(report)
        self._attempts.append(attempt)

    def release(self, attempt: Attempt) -> None:
        self.add(Report(attempt.entry.id, attempt.batch.token, verdict="release"), attempt)

    def record(self, attempts: list[Attempt]) -> None:
        if self._log.is_on:
            self._log.write([log_line(attempt) for attempt in attempts])
        self._count(attempts)
        reports, reported = self._reports, self._attempts
        for attempt in attempts:
            entry = attempt.entry
            report = Report(entry.id, attempt.batch.token)
            if entry.inherit and attempt.handler.options.retries:
                report.settled_retries = str(attempt.retries)
            if attempt.failure:
                fill_in_failure(report, attempt, attempt.failure)
                if report.verdict == "fail" and self._hooks and not attempt.failure.is_cancel:
                    self._hook_thread.submit(self._tell_hooks, self._hooks, report, attempt)
                    continue
            elif attempt.result:
                report.result = attempt.result
                self._bytes += len(attempt.result)
            reports.append(report)
            reported.append(attempt)

    def _tell_hooks(self, hooks: Runtime, report: Report, attempt: Attempt) -> None:
        # Before the report, so that a crash here repeats the hooks rather than losing them.
        hooks.tell_of_failure(attempt)
        self._on_loop(partial(self.add, report, attempt))

    def _count(self, attempts: list[Attempt]) -> None:
        by_type: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            by_type.setdefault(attempt.entry.type, []).append(attempt)
        for task_type, same in by_type.items():
            self._meter.count(
                task_type,
                failed=len([attempt for attempt in same if attempt.failure]),
                waits=[abs(each.batch.claimed_at - each.entry.stamp) / 1e6 for each in same],
                runs=[attempt.ended - attempt.started for attempt in same],
            )

    def next_reports(self) -> list[Report]:
        reports = self._reports[:_MOST_REPORTS]
        if self._bytes > _MOST_REPORT_BYTES:
            size = 0
            for count, report in enumerate(reports, start=1):
                size += len(report.result or "")
                if size > _MOST_REPORT_BYTES:
                    return reports[:count]
        return reports

    def delivered(self, count: int) -> list[Attempt | None]:
        """Forget the first `count` reports, and return their attempts."""
        attempts = self._attempts[:count]
        del self._reports[:count], self._attempts[:count]
        if not self._reports:
            self._bytes = 0
        return attempts

    def close(self) -> None:
        self._hook_thread.shutdown(wait=False, cancel_futures=True)
        self._log.close()
