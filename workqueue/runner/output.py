"""Logging and the standard streams, whatever the application or its launcher has done to them."""

import io
import json
import logging
import logging.config
import os
import sys
from contextlib import suppress
from datetime import UTC, datetime

from workqueue.errors import SetupError
from workqueue.runner.targets import import_object

_STREAMS = {1: "stdout", 2: "stderr"}
_USUAL_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _NeverDisabled(logging.Logger):
    """By default dictConfig and fileConfig disable every logger that exists, whenever they run."""

    disabled = property(lambda _: False, lambda *_: None)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields, task = vars(record), ""
        if "task_type" in fields and "task_id" in fields and record.name != "workqueue.task":
            task = f"[{fields['task_type']} {fields['task_id']}] "
        return f"{self.formatTime(record)} {record.levelname} {task}{record.message}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname, "logger": record.name}
        fields["message"] = record.getMessage()
        if record.exc_info:
            fields["traceback"] = record.exc_text or self.formatException(record.exc_info)
        extra = {name: each for name, each in vars(record).items() if name not in _USUAL_ATTRIBUTES}
        extra = {f"extra_{name}" if name in fields else name: each for name, each in extra.items()}
        # Read back, since that is how NaN and Infinity, which are not JSON, can be made text.
        extra = json.loads(json.dumps(extra, default=str, skipkeys=True), parse_constant=str)
        return json.dumps(fields | extra)


def _write_json() -> None:
    """The application may have set up handlers of its own, as Django does."""
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        for handler in getattr(logger, "handlers", ()):
            if getattr(handler, "stream", None) in (sys.stdout, sys.stderr):
                handler.setFormatter(_JsonFormatter())


def set_up_logging(custom_log_dict: str | None, log_format: str, *, verbose: bool) -> None:
    for name in ("workqueue", "workqueue.task"):
        logging.getLogger(name).__class__ = _NeverDisabled
    if custom_log_dict:
        try:
            config = {"disable_existing_loggers": False, **import_object(custom_log_dict)}
            logging.config.dictConfig(config)
        except (ValueError, TypeError, AttributeError, ImportError) as error:
            cause = f"{error}: {error.__cause__}" if error.__cause__ else error
            raise SetupError(f"--custom-log-dict {custom_log_dict}: {cause}") from None
    else:
        handler = logging.StreamHandler()
        handler.setFormatter(_TextFormatter())
        logging.basicConfig(level=logging.INFO, handlers=[handler])
    if log_format == "json":
        _write_json()
    if verbose:
        logging.getLogger("workqueue").setLevel(logging.DEBUG)


def set_up_streams() -> None:
    # A closed stream's number would go to a socket, and so would whatever was written to it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= max(_STREAMS):
        os.set_inheritable(spare, True)
    os.close(spare)
    for number, name in _STREAMS.items():
        if getattr(sys, name) is None:
            setattr(sys, name, open(number, "w", closefd=False))  # noqa: SIM115
    for stream in (sys.__stdout__, sys.__stderr__):
        # What a handler prints shows at once in a pipe too, and in any encoding.
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            stream.reconfigure(line_buffering=True, errors="backslashreplace")


def flush_output() -> None:
    """What nobody reads any more is dropped, or Python would end with an error of its own."""
    for number, name in _STREAMS.items():
        with suppress(ValueError):  # the application has closed it
            try:
                getattr(sys, name).flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), number)
