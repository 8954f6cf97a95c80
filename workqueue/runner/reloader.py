"""--watch: noticing that the code has changed."""

import atexit
import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from watchfiles import Change, DefaultFilter, watch

from workqueue.runner.worker import forget_bytecode
from workqueue.settings import Settings

logger = logging.getLogger("workqueue")

_CODE_AND_SETTINGS = (".py", ".env", ".yaml", ".yml", ".toml")
_is_relevant = DefaultFilter()  # passes over __pycache__, .git, editors' swap files and the like


def _calls_for_reload(watched: Path, log_file: Path, change: Change, name: str) -> bool:
    path = Path(name)
    if path == log_file or not path.is_relative_to(watched):
        return False
    if path == watched:
        return not path.is_dir()
    # Tasks, and a shell's >, write in the working directory, which would reload without end.
    if Path.cwd().is_relative_to(watched) and not name.endswith(_CODE_AND_SETTINGS):
        return False
    return _is_relevant(change, str(path.relative_to(watched))) and not path.is_dir()


def watch_for_changes(
    paths: Sequence[Path], settings: Settings, on_change: Callable[[], None]
) -> None:
    log_file = Path(settings.log_file or "").resolve()
    exiting = threading.Event()

    def follow(watched: Path) -> None:
        # A file is watched through its folder, since editors save by replacing it.
        is_folder = watched.is_dir()
        for changes in watch(
            watched if is_folder else watched.parent,
            recursive=is_folder,
            watch_filter=partial(_calls_for_reload, watched, log_file),
            stop_event=exiting,
            ignore_permission_denied=True,
        ):
            for _, path in changes:
                forget_bytecode(path)
            logger.info("%s changed; reloading", min(path for _, path in changes))
            on_change()

    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    for path in paths:
        thread = threading.Thread(target=follow, args=(path.resolve(),), name="watch", daemon=True)
        thread.start()
        # Python can crash if it shuts down around a thread that is inside the Rust watcher.
        atexit.register(thread.join)
    atexit.register(exiting.set)
