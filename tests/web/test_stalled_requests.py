"""No client and no check can keep the producer from answering the others."""

import resource
import socket
from contextlib import ExitStack

import pytest

from tests.support.waiting import eventually
from tests.web.calls import create

HEAD = b"POST /enqueue HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def send():
    with ExitStack() as stack:

        def on_a_new_connection(producer, request):
            address = ("127.0.0.1", producer.port)
            connection = stack.enter_context(socket.create_connection(address, timeout=30))
            connection.sendall(request)
            return connection

        yield on_a_new_connection


@pytest.mark.slow
def test_clients_that_send_half_a_body_are_dropped_while_others_are_answered(project, send):
    producer = project.producer()
    halves = (b'Content-Length: 99\r\n\r\n{"ty', b'Transfer-Encoding: chunked\r\n\r\n9\r\n{"ty')
    stalled = [send(producer, HEAD + half) for half in halves * 100]

    create(producer.http)
    stalled[0].setblocking(False)
    with pytest.raises(BlockingIOError):
        stalled[0].recv(1)

    for connection in stalled[1:]:
        assert b"".join(iter(lambda c=connection: c.recv(999), b"")).startswith(b"HTTP/1.1 408")
    assert project.count("pending") == 1
    assert "Traceback" not in producer.output


@pytest.mark.slow
def test_idle_connections_are_free_but_requests_are_limited(project, send):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    producer = project.producer()
    connections = [send(producer, b"") for _ in range(2048)]
    create(producer.http)

    stalled = HEAD + b"Content-Length: 99\r\n\r\n"
    for connection in connections:
        connection.sendall(stalled)

    def is_full():
        # A probe may have held the last place just as one of those came for it.
        connections.append(send(producer, stalled))
        return producer.http.get("/live").status_code == 503

    eventually(is_full)
    for connection in connections:
        connection.close()
    create(producer.http)


@pytest.mark.slow
def test_a_check_that_hangs_does_not_stop_other_requests(project, send):
    project.write(
        "checked.py",
        """
        import time
        from workqueue import WorkQueue

        wq = WorkQueue()

        @wq.check
        def check_task(task_type, payload):
            if task_type == "hang":
                print("hanging")
                time.sleep(3000)
        """,
    )
    producer = project.producer("checked:wq")
    for _ in range(45):
        send(producer, HEAD + b'Content-Length: 15\r\n\r\n{"type":"hang"}')
    producer.says("hanging", times=40)

    assert create(producer.http)["state"] == "pending"


def test_the_apps_own_routes_can_take_uploads_and_stream(project):
    script = project.folder / "producer.py"
    route = """
@app.post("/echo/<name>")
def echo(name):
    from flask import request
    size = len(request.get_data())
    return (f"{name} {size} {number}\\n" for number in range(3))

mount(app, wq)"""
    script.write_text(script.read_text().replace("\nmount(app, wq)", route))

    reply = project.producer().http.post("/echo/Grüße", content=b"x" * 20_000_000)

    assert reply.text.splitlines() == [f"Grüße 20000000 {number}" for number in range(3)]


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 23\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n17\r\n"]
)
def test_half_a_form_is_not_acted_on(project, wq, send, framing):
    producer, task = project.producer(), wq.enqueue("job")
    head = HEAD.replace(b"/enqueue", b"/ui/delete/matching")
    form = b"Content-Type: application/x-www-form-urlencoded\r\n" + framing
    connection = send(producer, head + form + b"state=pending")

    connection.shutdown(socket.SHUT_WR)
    connection.recv(999)

    assert producer.stop() == 0
    assert task.get().state == "pending"


@pytest.fixture
def streamer(project):
    script = project.folder / "producer.py"
    route = """
@app.post("/stream")
def stream():
    def chunks():
        try:
            while True:
                yield "x" * 1000
        finally:
            print("stream closed", flush=True)
    return chunks()

mount(app, wq)"""
    script.write_text(script.read_text().replace("\nmount(app, wq)", route))
    return project.producer()


@pytest.mark.slow
def test_a_stream_ends_when_its_reader_leaves_or_stalls(streamer, send):
    leaving, stalled = (send(streamer, HEAD.replace(b"enqueue", b"stream") + b"\r\n") for _ in "ab")
    assert leaving.recv(999).startswith(b"HTTP/1.1 200")

    leaving.close()

    streamer.says("stream closed", timeout=8).says("stream closed", times=2)
    received = b"".join(iter(lambda: stalled.recv(999_999), b""))
    assert not received.endswith(b"\r\n0\r\n\r\n"), "a stream that was cut off looks whole"
    assert "Traceback" not in streamer.output


def test_a_client_that_sends_all_before_it_reads_gets_its_refusal(project, send):
    size = 12 * 1024 * 1024
    request = HEAD + b"Content-Length: %d\r\n\r\n" % size + b" " * size

    assert send(project.producer(), request).recv(999).startswith(b"HTTP/1.1 413")
