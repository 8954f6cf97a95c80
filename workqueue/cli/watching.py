"""--watch: noticing that the code has changed."""

import atexit
import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from watchfiles import DefaultFilter, watch

from workqueue.cli.working import forget_bytecode
from workqueue.local_redis import DATA_FOLDER
from workqueue.settings import Settings

logger = logging.getLogger("workqueue")

# Code and settings only: logs.txt, and whatever the tasks write, must not set off a reload.
_SUFFIXES = (".py", ".env", ".yaml", ".yml", ".toml")


def watch_for_changes(
    paths: Sequence[Path], settings: Settings, on_change: Callable[[], None]
) -> None:
    named = {path.resolve() for path in paths} - {Path(settings.log_file or "").resolve()}
    is_relevant = DefaultFilter(ignore_paths=[DATA_FOLDER.resolve()])
    exiting = threading.Event()

    def follow() -> None:
        for changes in watch(
            *paths,
            watch_filter=lambda change, path: (
                (
                    Path(path).resolve() in named
                    or (path.endswith(_SUFFIXES) and is_relevant(change, path))
                )
                and not Path(path).is_dir()
            ),
            stop_event=exiting,
        ):
            for _, path in changes:
                forget_bytecode(path)
            logger.info("%s changed; reloading", min(path for _, path in changes))
            on_change()

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    thread = threading.Thread(target=follow, name="watch", daemon=True)
    thread.start()
    # Python can crash if it shuts down around a thread that is inside the Rust watcher.
    atexit.register(thread.join)
    atexit.register(exiting.set)
