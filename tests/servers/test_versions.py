"""A server that is too old, and data that is too new."""

import socketserver
import threading

import pytest

from workqueue.errors import SetupError


class OldRedis(socketserver.BaseRequestHandler):
    """Answers every command as Redis 6.2 answers INFO."""

    def handle(self):
        info = b"# Server\r\nredis_version:6.2.14\r\n"
        while self.request.recv(1 << 16):
            self.request.sendall(b"$%d\r\n%b\r\n" % (len(info), info))


@pytest.fixture
def old_redis_url():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldRedis) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        yield f"redis://127.0.0.1:{mock.server_address[1]}"
        mock.shutdown()


def assert_refused_everywhere(project, message):
    with pytest.raises(SetupError, match=message):
        project.wq.enqueue("generate_pdf")
    for command in ("worker", "producer"):
        refused = project.run(command)
        assert refused.returncode != 0
        assert message in refused.stderr
        assert "Traceback" not in refused.stderr


def test_an_older_server_is_refused(new_project, old_redis_url):
    assert_refused_everywhere(new_project(old_redis_url), "Redis 6.2.14 is too old")


def test_a_newer_stored_format_is_refused_and_left_alone(project, wq, server):
    wq.enqueue("generate_pdf")
    newer = server.client.hincrby("{task_queue}:meta", "format")
    writes = server.client.info()["rdb_changes_since_last_save"]

    assert_refused_everywhere(project, f"stored format {newer}, which is newer")

    assert server.client.info()["rdb_changes_since_last_save"] == writes


def test_a_running_worker_stops_when_the_format_moves_on(project, wq, server):
    wq.enqueue("generate_pdf")
    worker = project.worker()
    server.client.hincrby("{task_queue}:meta", "format")

    assert worker.exit_code() != 0
    assert "upgrade WorkQueue" in worker.output
    assert "Traceback" not in worker.output
