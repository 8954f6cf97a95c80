"""`workqueue dev` and `workqueue redis`."""

import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from workqueue.cli.launch import Launch
from workqueue.cli.signals import handle_signals
from workqueue.cli.starter_files import starter_file
from workqueue.errors import SetupError
from workqueue.local_redis import DATA_FOLDER, is_listening, local_server
from workqueue.processes import start_program
from workqueue.settings import Settings
from workqueue.web.ports import listen, url_of

_TICK_SECONDS = 0.05
_EXAMPLE = (
    '{"type": "send_email", "retries": 3, '
    '"payload": {"to": "alice@example.com", "subject": "Welcome"}}'
)

Program = subprocess.Popen[bytes]


class _Programs:
    """Passes each stop signal on, so that a second Ctrl-C means to them what it does here."""

    def __init__(self) -> None:
        self.running: list[Program] = []
        self.is_stopping = False

    def listen_for_signals(self) -> None:
        handle_signals(lambda _: self.stop())
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self.stop())

    def stop(self) -> None:
        self.is_stopping = True
        for program in self.running:
            program.terminate()

    def all_run(self, *others: Program | None) -> bool:
        time.sleep(_TICK_SECONDS)
        watched = [*self.running, *filter(None, others)]
        return not self.is_stopping and all(program.poll() is None for program in watched)

    def finish(self) -> None:
        was_asked = self.is_stopping
        if not was_asked:
            self.stop()
        for program in self.running:
            program.wait()
        if not was_asked:
            raise SetupError("one of the programs ended, so the rest were stopped")


def _command(role: str, target: str | None, config: Path | None) -> list[str]:
    flags = ["--config", str(config)] if config else []
    if target:
        return [sys.executable, "-m", "workqueue", role, target, *flags]
    own = Path(f"{role}.py")
    return [sys.executable, str(own if own.is_file() else starter_file(own.name)), *flags]


def _say_how_to_try(settings: Settings) -> None:
    url = url_of(settings, settings.port_producer)
    token = ' -H "Authorization: Bearer $WORKQUEUE_API_TOKEN"' if settings.api_token else ""
    click.echo(f"\nWorkQueue is running, with its dashboard at {url}/ . Try:\n")
    click.echo(f"  curl {url}/enqueue{token} -d '{_EXAMPLE}'")
    click.echo(f"  tail -f {settings.log_file}\n" if settings.log_file else "")


def develop(target: str | None, config: Path | None) -> None:
    app = Launch(target, config).load()
    settings, address = app.settings, app.store.link.address
    ports = {"PORT_PRODUCER": settings.port_producer, "PORT_WORKER": settings.port_worker}
    for setting, port in ports.items():
        if port:
            listen(settings, port, setting).close()

    programs = _Programs()
    with ExitStack() as stack:
        server = None
        if address.is_local and not is_listening(*address.nodes[0]):
            server = stack.enter_context(local_server(*address.nodes[0], address.password))
            click.echo(f"Started Redis at {address}, with its data in {DATA_FOLDER}/")
        programs.listen_for_signals()
        programs.running += [
            start_program(_command(r, target, config)) for r in ("producer", "worker")
        ]
        has_said = False
        while programs.all_run(server):
            if not has_said and all(is_listening(settings.host, p) for p in ports.values() if p):
                _say_how_to_try(settings)
                has_said = True
        programs.finish()


def serve_redis(config: Path | None) -> None:
    address = Launch(config=config).load().store.link.address
    if not address.is_local:
        raise SetupError(f"REDIS_URL names {address}, which is not a plain Redis on this machine")
    if is_listening(*address.nodes[0]):
        click.echo(f"Something already listens at {address}; there is nothing to start")
        return
    programs = _Programs()
    with local_server(*address.nodes[0], address.password) as server:
        programs.listen_for_signals()
        click.echo(f"Redis is at {address}, with its data in {DATA_FOLDER}/. Ctrl-C stops it.")
        while programs.all_run(server):
            pass
        programs.finish()
