"""What a command was asked to run, in a form that a child process can load again."""

import multiprocessing
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from workqueue.client.app import WorkQueue
from workqueue.errors import CommandRefused, LoginRefused, RedisUnavailable, SetupError
from workqueue.runner.output import set_up_logging, set_up_streams
from workqueue.runner.scripts import Role, Script, is_script, with_script
from workqueue.runner.targets import load_target
from workqueue.settings import is_setting, read_env_file, warn_of_near_misses


@dataclass
class Launch:
    """`script` is the one that Python is running, if it was started with one.

    Paths start from `folder`, wherever a handler may have moved the process since.
    """

    target: str | None = None
    config: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    verbose: bool = False
    custom_log_dict: str | None = None
    burst: bool | None = None
    script: Script | None = None
    folder: str = field(default_factory=os.getcwd)

    def load(self) -> WorkQueue:
        """The application with its settings read, and logging set up. No script is asked."""
        return self._set_up(self._load_target() or WorkQueue())

    def run[T](self, role: Role, then: Callable[[WorkQueue, Script | None], T]) -> T:
        """The same, with what the script gives. `then` also gets the script, if it is its own."""
        go_on = partial(self._go_on, role, self._load_target(), then)
        if self.script and self.script.function:
            return go_on(self.script)
        if self.script or is_script(role):
            return with_script(role, self.script.module if self.script else role, go_on)
        if role == "worker" and not self.target:
            if not Path("worker.py").is_file():
                raise SetupError(
                    "there is no worker.py here: name a TARGET such as myapp.tasks:wq, "
                    "or run `workqueue init`"
                )
            return replace(self, target="worker").run(role, then)
        return go_on(None)

    def for_child(self) -> Launch:
        """A function and a Flask app cannot be pickled, so the child asks the script again."""
        return replace(self, script=self.script and replace(self.script, function=None, app=None))

    def _load_target(self) -> WorkQueue | None:
        os.chdir(self.folder)
        set_up_streams()
        _export_env_file()
        if not self.target:
            return None
        app, asks_for_burst = load_target(self.target)
        self.burst = asks_for_burst if self.burst is None else self.burst
        return app

    def _go_on[T](
        self,
        role: Role,
        named: WorkQueue | None,
        then: Callable[[WorkQueue, Script | None], T],
        script: Script | None,
    ) -> T:
        if script is None:
            return then(self._set_up(named or WorkQueue()), None)
        own = script.workqueue(role)
        app = named or own or WorkQueue()
        is_own, check, function = named in (None, own), app.registry.check_task, script.function
        if is_own:
            app.set_defaults(**script.defaults)
        if function and role == "producer":
            app.check(function if is_own or not check else lambda *t: (check(*t), function(*t)))
        elif function and (is_own or not app.registry.fallback):
            app.fallback(function)
        return then(self._set_up(app), script if is_own else None)

    def _set_up(self, app: WorkQueue) -> WorkQueue:
        app.configure(config=self.config, **self.settings)
        _ = app.store  # made now, so that a bad REDIS_URL is reported at the start
        app.registry.verify()
        set_up_logging(self.custom_log_dict, app.settings.log_format, verbose=self.verbose)
        if multiprocessing.parent_process() is None:
            warn_of_near_misses(os.environ)
        return app


def _export_env_file() -> None:
    """Handlers find their own variables from .env in os.environ, as python-dotenv users expect."""
    for name, value in read_env_file().items():
        if value is not None and not is_setting(name):
            os.environ.setdefault(name, value)


def refuse_unusable_redis(app: WorkQueue) -> None:
    """A Redis that is away may come back. One that refuses us will not change its mind."""
    try:
        app.store.check_server()
    except LoginRefused, CommandRefused:
        raise
    except RedisUnavailable:
        pass
