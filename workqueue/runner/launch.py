"""What a command was asked to run, in a form that a child process can load again."""

import io
import logging
import logging.config
import multiprocessing
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.errors import LoginRefused, RedisUnavailable, SetupError
from workqueue.model.text import one_line
from workqueue.runner.targets import from_script, import_object, load_target
from workqueue.settings import is_setting, near_misses, read_env_file

logger = logging.getLogger("workqueue")


@dataclass
class Launch:
    target: str | None = None
    config: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    verbose: bool = False
    custom_log_dict: str | None = None
    burst: bool | None = None

    def load(self) -> WorkQueue:
        """The application with its settings read, and logging set up."""
        _export_env_file()
        app = WorkQueue()
        if self.target:
            app, asks_for_burst = load_target(self.target)
            self.burst = asks_for_burst if self.burst is None else self.burst
        app.configure(config=self.config, **self.settings)
        _ = app.store
        app.registry.verify()
        self.set_up_logging()
        if multiprocessing.parent_process() is None:
            for variable, setting in near_misses(os.environ):
                logger.warning("%s is not a setting; did you mean %s?", one_line(variable), setting)
        return app

    def load_for_worker(self) -> WorkQueue:
        if self.target is None and not Path("worker.py").is_file():
            raise SetupError(
                "there is no worker.py here: name a TARGET such as myapp.tasks:wq, "
                "or run `workqueue init`"
            )
        self.target = self.target or "worker"
        app = self.load()
        if app.registry.fallback is None:
            process_task = from_script("worker", "process_task")
            if process_task:
                app.fallback(process_task)
        return app

    def set_up_logging(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            # What a handler prints shows at once in a pipe too, and in any encoding.
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(line_buffering=True, errors="backslashreplace")
        if self.custom_log_dict:
            try:
                config = {"disable_existing_loggers": False, **import_object(self.custom_log_dict)}
                logging.config.dictConfig(config)
            except (ValueError, TypeError, AttributeError, ImportError) as error:
                cause = f"{error}: {error.__cause__}" if error.__cause__ else error
                raise SetupError(f"--custom-log-dict {self.custom_log_dict}: {cause}") from None
        else:
            logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        if self.verbose:
            logging.getLogger("workqueue").setLevel(logging.DEBUG)


def _export_env_file() -> None:
    """Handlers find their own variables from .env in os.environ, as python-dotenv users expect."""
    for name, value in read_env_file().items():
        if value is not None and not is_setting(name):
            os.environ.setdefault(name, value)


def refuse_unusable_redis(app: WorkQueue) -> None:
    """A Redis that is away may come back. One that refuses us will not change its mind."""
    try:
        app.admin.ping()
    except LoginRefused:
        raise
    except RedisUnavailable:
        pass
