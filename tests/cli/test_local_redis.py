"""`workqueue redis`, and finding a server to run."""

import sys
from urllib.parse import quote

import pytest

from tests.cli.dev import press_ctrl_c
from tests.support.servers import free_port
from tests.support.waiting import eventually

PASSWORD = 'a "b" \\ é#'


def test_it_serves_with_the_urls_password_and_keeps_its_data_to_itself(new_project):
    project = new_project(f"redis://:{quote(PASSWORD)}@127.0.0.1:{free_port()}")
    redis = project.start("-m", "workqueue", "redis").says("Ctrl-C stops it")
    project.wq.enqueue("a")

    assert "nothing to start" in project.run("redis").stdout
    rival = project.run("redis", REDIS_URL=f"redis://127.0.0.1:{free_port()}")
    assert (rival.returncode, "another server keeps its data" in rival.stderr) == (1, True)
    assert (project.folder / ".workqueue").stat().st_mode & 0o077 == 0
    press_ctrl_c(redis)


@pytest.mark.slow
def test_half_a_write_from_a_kill_is_never_applied(new_project):
    project = new_project(f"redis://127.0.0.1:{free_port()}")

    def enqueue_and_stop(task_id):
        redis = project.start("-m", "workqueue", "redis").says("Ctrl-C stops it")
        eventually(lambda: project.run("enqueue", "a", "--id", task_id).returncode == 0)
        pending = project.count("pending")
        press_ctrl_c(redis)
        return pending

    enqueue_and_stop("torn")
    (log,) = project.folder.glob(".workqueue/appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes()[:-3])

    assert [enqueue_and_stop("first"), enqueue_and_stop("second")] == [1, 2]


def test_it_starts_only_a_plain_local_server(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("REDIS_URL", f"unix://{tmp_path}/redis.sock")

    assert "not a plain Redis on this machine" in cli.error("redis", code=1)


def test_a_data_folder_that_cannot_be_made_is_one_line(cli, project, server):
    server.kill()
    project.write(".workqueue", "a file")

    assert "cannot start" in cli.error("redis", code=1)


@pytest.fixture
def no_server(server, monkeypatch, tmp_path):
    """Nothing listens, the cache is empty, and PATH has only a server that is too old."""
    server.kill()
    old = tmp_path / "redis-server"
    old.write_text("#!/bin/sh\necho 'Redis server v=6.0.16 sha=00000000:0'")
    old.chmod(0o755)
    for variable in ("PATH", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))


def test_with_no_server_and_no_fetcher_one_line_has_the_remedy(cli, no_server, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)

    (line,) = cli("redis", code=1).output.splitlines()

    assert "extra `local`, install valkey-server or redis-server (7.0+), or set REDIS_URL" in line


def test_a_failed_fetch_has_the_remedy_and_leaves_nothing(cli, no_server, monkeypatch, tmp_path):
    async def offline(*_, **__):
        raise OSError("no network\nand more detail")

    monkeypatch.setattr("rattler.solve", offline)

    assert "cannot fetch Valkey (no network): install" in cli.error("redis", code=1)
    assert not list(tmp_path.rglob("valkey"))
