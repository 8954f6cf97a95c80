"""The forms of REDIS_URL for one server: TLS, a Unix socket, a user and password."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pytest

from tests.servers.topologies import SERVICE, start_sentinel
from tests.support.project import ROOT
from tests.support.servers import free_port
from tests.support.waiting import eventually
from workqueue import WorkQueue
from workqueue.errors import LoginRefused, RedisUnavailable, SetupError


def ping(url, **settings):
    wq = WorkQueue(url, **settings)
    try:
        wq.admin.ping()
    finally:
        wq.close()


def assert_a_task_gets_through(project):
    producer = project.producer()
    project.worker()
    task_id = producer.http.post("/enqueue", json={"type": "generate_pdf"}).json()["id"]
    assert project.wq.handle(task_id).result(20) is None


def test_tls_with_a_ca_file(new_project, tls_port, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKQUEUE_REDIS_CA_FILE", str(tmp_path / "ca.pem"))
    project = new_project(f"rediss://127.0.0.1:{tls_port}")

    assert_a_task_gets_through(project)
    payload = {"text": "long " * 150_000}
    assert project.wq.enqueue("generate_pdf", payload).get().payload == payload


def test_tls_is_verified_unless_that_is_turned_off(new_project, tls_port):
    url = f"rediss://127.0.0.1:{tls_port}"

    refused = new_project(url).run("worker")
    assert refused.returncode != 0
    assert "certificate" in refused.stderr
    assert "WORKQUEUE_REDIS_CA_FILE" in refused.stderr
    with pytest.raises(LoginRefused, match="Hostname mismatch"):
        ping(f"rediss://localhost:{tls_port}", redis_ca_file="ca.pem")
    ping(url, redis_tls_verify=False)
    ping(f"{url}?ssl_cert_reqs=none")


def test_tls_with_a_client_certificate(new_redis, tls_flags):
    port = free_port()
    new_redis("--tls-port", port, *tls_flags).start()

    ping(f"rediss://127.0.0.1:{port}?ssl_certfile=own.pem", redis_ca_file="ca.pem")
    with pytest.raises(RedisUnavailable):
        ping(f"rediss://127.0.0.1:{port}", redis_ca_file="ca.pem")


def test_tls_through_sentinel(new_redis, tls_flags):
    primary, sentinel_port = new_redis(), free_port()
    primary.port = free_port()
    primary.flags += map(str, ("--tls-port", primary.port, "--tls-auth-clients", "no", *tls_flags))
    primary.start()
    files = [
        f"{name[2:]} {path}" for name, path in zip(tls_flags[::2], tls_flags[1::2], strict=True)
    ]
    tls = (f"tls-port {sentinel_port}", "tls-auth-clients no", "tls-replication yes", *files)
    start_sentinel(new_redis, primary, *tls)
    url = f"rediss+sentinel://127.0.0.1:{sentinel_port}/{SERVICE}"

    ping(url, redis_ca_file="ca.pem")
    with pytest.raises(LoginRefused, match="certificate"):
        ping(url)


def test_a_ca_file_that_holds_no_certificate_is_named():
    Path("ca.pem").write_text("not a certificate")

    with pytest.raises(SetupError, match="WORKQUEUE_REDIS_CA_FILE"):
        ping(f"rediss://127.0.0.1:{free_port()}", redis_ca_file="ca.pem")


def test_a_unix_socket_with_a_password_and_a_database(new_redis, new_project):
    # A socket's path has a limit of about 100 bytes, which tmp_path can exceed.
    with TemporaryDirectory() as folder:
        server = new_redis("--unixsocket", f"{folder}/redis.sock", password="secret").start()

        assert_a_task_gets_through(new_project(f"unix://:secret@{folder}/redis.sock?db=2"))

    assert list(server.client.info("keyspace")) == ["db2"]


def test_the_documented_acl_user_can_do_everything(server, new_project):
    (rule,) = re.findall(
        r"^ACL SETUSER .*", (ROOT / "docs/how-to/connect-to-redis.md").read_text(), re.MULTILINE
    )
    password = "p@ss/w:rd#?%é"
    server.client.execute_command(*rule.replace("PASSWORD", password).split())
    project = new_project(f"redis://workqueue:{quote(password, '')}@127.0.0.1:{server.port}/1")

    assert_a_task_gets_through(project)
    wq = project.wq
    wq.admin.limits.put("generate_pdf", {"rate_limit": "100/s"})
    parent = wq.enqueue("generate_pdf", delay=60, unique="key")
    child = wq.enqueue("nope", depends_on=[parent], retries=1)
    wq.admin.retry(parent.id)
    project.wait_for_state(child, "failed")
    assert wq.admin.apply_to_matching("delete", state="failed") == 1
    eventually(lambda: len(server.client.pubsub_channels()) == 2)
    assert server.client.acl_log() == []


@pytest.mark.parametrize("login", ["", ":hunter2@", "nobody:hunter2@"])
def test_a_wrong_login_is_refused_without_showing_the_password(new_redis, login):
    server = new_redis(password="secret").start()
    wq = WorkQueue(f"redis://{login}127.0.0.1:{server.port}")

    with pytest.raises(LoginRefused, match="refused the login") as refusal:
        wq.enqueue("generate_pdf")

    assert "hunter2" not in str(refusal.value)
    assert not refusal.value.ids


@pytest.mark.parametrize(
    "form",
    [
        "127.0.0.1:{}",
        " REDIS://127.0.0.1:{}/\r\n",
        "valkey://127.0.0.1:{}/0",
        "redis://127.0.0.1:{}?max_connections=5&socket_timeout=9&decode_responses=True",
    ],
)
def test_urls_as_people_write_them(server, new_project, form):
    new_project(form.format(server.port)).wq.enqueue("generate_pdf")

    assert server.client.llen("task_queue") == 1


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2@localhost",
        "redis://:hunter2/x@localhost",
        "redis://:hunter2#x@localhost",
        "redis://:2?hunter2@localhost",
        "redis://:hunter2@localhost:port",
        "redis://:hunter2@localhost/first",
        "redis://:hunter2@local..host",
        "redis://:hunter2@localhost:1,localhost:2",
        "redis://:hunter2@localhost?colour=red",
        "redis://:hunter2@localhost?ssl_cert_reqs=none",
        "redis+sentinel://:hunter2@localhost",
        "redis+sentinel://:hunter2@localhost/",
        "unix://:hunter2@",
        "unix://:hunter2@run/redis.sock",
    ],
)
def test_a_bad_url_is_refused_before_any_connection(url):
    with pytest.raises(SetupError, match="REDIS_URL") as refusal:
        _ = WorkQueue(url).admin

    assert "hunter2" not in str(refusal.value)
