"""Tying log records to the task that made them, and keeping its last lines.

Both go on the Logger class. A handler would miss loggers that do not propagate, and dictConfig
would remove it. A record factory would make `extra={"task_id": ...}` raise.
"""

import logging
import time
from contextlib import suppress
from functools import cache
from typing import Any

from workqueue.client.context import running_attempt
from workqueue.model.text import one_line, shorten

_MAX_LINE = 2000
# They only say that the task began or ended, which its attempts show.
_NOT_KEPT = ("workqueue.task", "django.tasks")

_line_format = logging.Formatter(
    "%(asctime)s.%(msecs)03dZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"
)
_line_format.converter = time.gmtime


@cache
def label_records() -> None:
    make_record = logging.Logger.makeRecord

    def make_labeled(logger: logging.Logger, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(logger, *args, **kwargs)
        if attempt := running_attempt.get(None):
            vars(record).setdefault("task_id", attempt.entry.id)
            vars(record).setdefault("task_type", one_line(attempt.entry.type))
        return record

    logging.Logger.makeRecord = make_labeled  # type: ignore[assignment]


@cache
def keep_lines() -> None:
    call_handlers = logging.Logger.callHandlers

    def call_and_keep(logger: logging.Logger, record: logging.LogRecord) -> None:
        call_handlers(logger, record)  # first, since their filters may take secrets out
        attempt = running_attempt.get(None)
        if attempt and record.name not in _NOT_KEPT and attempt.claim.host.app.settings.task_logs:
            with suppress(Exception):  # a bad format string fails no task
                line = shorten(_line_format.format(record), _MAX_LINE)
                attempt.claim.host.report_log(attempt, line)

    logging.Logger.callHandlers = call_and_keep  # type: ignore[assignment]
