"""The wheel, `workqueue init`, and the files that tools/ makes."""

import os
import subprocess
import sys

import pytest

from tests.cli.dev import free_ports, post_the_suggested_task, press_ctrl_c
from tests.support.project import ROOT, Program
from tests.support.servers import free_port
from tests.support.waiting import eventually
from tools.requirements import requirements
from tools.sample_logs import capture

STARTER_FILES = ("producer.py", "worker.py", ".env.example")


def uv(*arguments):
    command = [sys.executable, "-m", "uv", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.timeout(400)  # it may have to download every dependency
@pytest.mark.slow
def test_the_wheel_runs_the_main_job_in_an_empty_folder(tmp_path):
    venv, folder = tmp_path / "venv", tmp_path / "empty"
    folder.mkdir()
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, *tmp_path.glob("*.whl"))
    command = venv / "bin" / "workqueue"
    settings = {"REDIS_URL": f"redis://127.0.0.1:{free_port()}", **free_ports()}
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    environment.pop("PYTHONPATH", None)

    dev = Program(
        [command, "dev"], folder, environment, tmp_path / "out", settings["PORT_PRODUCER"]
    )
    try:
        assert post_the_suggested_task(dev).status_code == 200
        log = folder / "logs.txt"
        eventually(
            lambda: log.exists() and "SUCCESS" in log.read_text(), explain=lambda: dev.output
        )
        press_ctrl_c(dev)
    finally:
        dev.destroy()

    subprocess.run([command, "init"], cwd=folder, check=True)
    for name in STARTER_FILES:
        assert (folder / name).read_bytes() == (ROOT / name).read_bytes()


def test_init_overwrites_nothing(cli, project):
    (project.folder / "producer.py").unlink()
    project.write("worker.py", "mine")

    assert cli("init").stdout == "Wrote producer.py\nKept your worker.py\nWrote .env.example\n"
    assert (project.folder / "worker.py").read_text() == "mine"


def test_requirements_txt_is_what_pyproject_gives():
    assert (ROOT / "requirements.txt").read_text() == requirements(), "run `make requirements`"


@pytest.mark.slow
def test_sample_logs_is_what_a_real_run_writes():
    assert (ROOT / "sample-logs.txt").read_text() == capture(), "run `make sample-logs`"
