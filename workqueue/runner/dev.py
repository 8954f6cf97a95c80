"""`workqueue dev` and `workqueue redis`."""

import json
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from workqueue.client.app import WorkQueue
from workqueue.errors import SetupError
from workqueue.runner.launch import Launch
from workqueue.runner.local_redis import DATA_FOLDER, is_listening, local_server
from workqueue.runner.ports import listen, url_of
from workqueue.runner.signals import handle_signals
from workqueue.runner.starter import starter_file
from workqueue.worker.parent_death import start_program

_TICK_SECONDS = 0.05
_EXAMPLE = {
    "type": "send_email",
    "retries": 3,
    "payload": {"to": "alice@example.com", "subject": "Welcome"},
}
_SAMPLE_VALUES = {"string": "text", "integer": 1, "number": 1, "boolean": True, "array": []}
_say = partial(print, flush=True)

Program = subprocess.Popen[bytes]


class _Programs:
    """Passes each stop signal on, so that a second Ctrl-C means to them what it does here."""

    def __init__(self) -> None:
        self.running: dict[str, Program] = {}
        self.is_stopping = False
        self._failure: str | None = None

    def listen_for_signals(self) -> None:
        handle_signals(lambda _: self.stop())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.stop())

    def start(self, name: str, command: list[str]) -> None:
        self.running[name] = start_program(command)
        if self.is_stopping:  # the signal came while it was being started
            self.running[name].terminate()

    def stop(self) -> None:
        self.is_stopping = True
        for program in self.running.values():
            program.terminate()

    def all_run(self, server: Program | None) -> bool:
        time.sleep(_TICK_SECONDS)
        for name, program in {**self.running, "Redis": server}.items():
            if program and program.poll() is not None and not self.is_stopping:
                self._failure = f"{name} ended, with code {program.returncode}"
                self.stop()
        return not self.is_stopping

    def finish(self) -> None:
        for program in self.running.values():
            program.wait()
        if self._failure:
            raise SetupError(self._failure)


def _command(role: str, target: str | None, config: Path | None) -> list[str]:
    flags = ["--config", str(config)] if config else []
    own = Path(f"{role}.py")
    if not target and (own.is_file() or role == "worker"):
        return [sys.executable, str(own if own.is_file() else starter_file(own.name)), *flags]
    return [sys.executable, "-m", "workqueue", role, *filter(None, [target]), *flags]


def _example_task(app: WorkQueue) -> object:
    """For the first of the application's own types whose arguments are easy to make up."""
    for task_type, handler in app.registry.handlers.items():
        schema = handler.arguments.adapter.json_schema() if handler.arguments else {}
        kinds = {
            name: schema["properties"][name].get("type") for name in schema.get("required", ())
        }
        if all(kind in _SAMPLE_VALUES for kind in kinds.values()):
            return {"type": task_type, "payload": {n: _SAMPLE_VALUES[k] for n, k in kinds.items()}}
    return _EXAMPLE


def _say_how_to_try(app: WorkQueue) -> None:
    settings, example = app.settings, json.dumps(_example_task(app))
    url = url_of(settings, settings.port_producer)
    token = ' -H "Authorization: Bearer $WORKQUEUE_API_TOKEN"' if settings.api_token else ""
    _say(f"\nWorkQueue is running, with its dashboard at {url}/ . Try:\n")
    _say(f"  curl {url}/enqueue{token} -d {shlex.quote(example)}")
    has_log = settings.log_file and Path(settings.log_file).is_file()
    _say(f"  tail -f {settings.log_file}\n" if has_log else "")


def develop(target: str | None, config: Path | None) -> None:
    app = Launch(target, config).load()
    settings, address = app.settings, app.store.address
    ports = {"PORT_PRODUCER": settings.port_producer, "PORT_WORKER": settings.port_worker}
    for setting, port in ports.items():
        if port:
            listen(settings, port, setting).close()

    programs = _Programs()
    with ExitStack() as stack:
        server = None
        if address.is_local and not is_listening(*address.nodes[0]):
            server = stack.enter_context(local_server(*address.nodes[0], address.password))
            _say(f"Started Redis at {address}, with its data in {DATA_FOLDER}/")
        programs.listen_for_signals()
        for role in ("producer", "worker"):
            programs.start(f"the {role}", _command(role, target, config))
        has_said = False
        while programs.all_run(server):
            if not has_said and all(is_listening(settings.host, p) for p in ports.values() if p):
                _say_how_to_try(app)
                has_said = True
        programs.finish()


def serve_redis(target: str | None, config: Path | None) -> None:
    address = Launch(target, config).load().store.address
    if not address.is_local:
        raise SetupError(f"REDIS_URL names {address}, which is not a plain Redis on this machine")
    if is_listening(*address.nodes[0]):
        _say(f"Something already listens at {address}; there is nothing to start")
        return
    programs = _Programs()
    with local_server(*address.nodes[0], address.password) as server:
        programs.listen_for_signals()
        _say(f"Redis is at {address}, with its data in {DATA_FOLDER}/. Ctrl-C stops it.")
        while programs.all_run(server):
            pass
        programs.finish()
