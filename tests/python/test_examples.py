"""The programs in examples/, on real workers."""

import email
import importlib.util
import json
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from PIL import Image

from tests.support.project import ROOT
from tests.support.servers import free_port
from tests.support.waiting import eventually
from workqueue import TaskFailed

EXAMPLES = ROOT / "examples"
DJANGO_CHECKS = """
import django
from django.core.management import call_command
from django.db import transaction
from django.test import Client

django.setup()
call_command("migrate", verbosity=0)
client = Client(SERVER_NAME="localhost")
with transaction.atomic():
    client.post("/sign-up", {"name": "undone", "email": "undone@example.com"})
    transaction.set_rollback(True)
client.post("/sign-up", {"name": "ada", "email": "ada@example.com"})
"""


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(email.message_from_bytes(envelope.content))
            return "250 OK"

    mailbox = Mailbox()
    smtp = Controller(mailbox, hostname="127.0.0.1", port=free_port(), ready_timeout=30)
    mailbox.address = f"127.0.0.1:{smtp.port}"
    smtp.start()
    yield mailbox
    smtp.stop()


@pytest.fixture
def warehouse():
    class BusyAtFirst(BaseHTTPRequestHandler):
        def do_POST(self):
            server.orders.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(429 if len(server.orders) == 1 else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), BusyAtFirst) as server:
        server.orders = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_shop(project, use, mailbox, warehouse):
    spec = importlib.util.spec_from_file_location(
        "shop", shutil.copy(EXAMPLES / "shop.py", project.folder)
    )
    shop = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(shop)
    photo = project.folder / "photo.jpg"
    Image.new("RGB", (640, 320)).save(photo)
    worker = project.worker(
        use(shop),
        SMTP_SERVER=mailbox.address,
        WAREHOUSE_URL=f"http://127.0.0.1:{warehouse.server_port}",
        no_proxy="127.0.0.1",
        WORKQUEUE_CHILD_PROCESSES=1,
    )

    shop.place_order(shop.Order(id=7, email="ada@example.com", prices={"Tea": "3.50"})).result(40)
    (message,) = mailbox
    invoice = message.get_payload(1)
    assert (message["To"], invoice.get_filename()) == ("ada@example.com", "invoice-7.pdf")
    assert invoice.get_payload(decode=True).startswith(b"%PDF")

    with Image.open(shop.make_thumbnail.enqueue(photo).result(40)) as thumbnail:
        assert thumbnail.size == (128, 64)
    with pytest.raises(TaskFailed, match="is not an image"):
        shop.make_thumbnail.enqueue(project.folder / "shop.py").result(40)

    assert shop.notify_warehouse.options(retries=0).enqueue(7).result(40) == 200
    assert warehouse.orders == [{"order": 7}] * 2
    assert worker.stop() == 0


def test_the_word_count(project):
    shutil.copy(EXAMPLES / "word_count.py", project.folder)
    project.write("a.txt", "To be or not to be")
    project.write("b.txt", "be quick")
    counting = project.start("word_count.py", "a.txt", "b.txt")
    project.worker("word_count:wq")

    assert counting.exit_code() == 0
    assert counting.output.startswith("3 be\n2 to\n")


@pytest.mark.slow
def test_the_workflow_survives_a_kill_midway(project, wq):
    shutil.copy(EXAMPLES / "publish.py", project.folder)
    project.write("story.txt", "Once\nupon a time\n\n\n\nThe end")
    publishing, first = project.start("publish.py", "story.txt"), project.worker("publish:wq")
    command = shlex.split(publishing.says("To approve it").output.partition("workqueue")[2])
    eventually(lambda: "approval" in str(wq.admin.get(command[1]).waiting_for))
    first.kill()

    assert project.run(*command).returncode == 0
    second = project.worker("publish:wq")
    assert publishing.exit_code() == 0
    text = (project.folder / "story.published").read_text()
    assert text == "Once upon a time\n\nThe end\n\nApproved by your name\n"
    assert (first.output + second.output).count("Splitting") == second.output.count("Writing") == 1


@pytest.mark.slow
def test_the_django_site(project, wq):
    shutil.copytree(EXAMPLES / "django_site", project.folder, dirs_exist_ok=True)
    site = project.start("-c", DJANGO_CHECKS, DJANGO_SETTINGS_MODULE="signup.settings")
    assert site.exit_code(60) == 0, site.output
    (welcome,) = wq.admin.tasks(type="signup.tasks.send_welcome").tasks

    worker = project.start("manage.py", "workqueue", "worker", PORT_WORKER="off")
    assert len(project.wait_for_state(welcome, "completed").attempts) == 1
    assert wq.enqueue("deactivate_idle_users").result(30) == 0
    assert "To: ada@example.com" in worker.output


@pytest.mark.slow
def test_the_fastapi_orders(project, wq, warehouse):
    shutil.copy(EXAMPLES / "fastapi_orders.py", project.folder)
    port = free_port()
    site = project.start("-m", "uvicorn", "fastapi_orders:app", "--port", port, port=port)
    http = site.says("Uvicorn running").http
    placed, again = (http.put("/orders/7", json={"item": item}) for item in ("tea", "jam"))
    assert (placed.status_code, again.status_code, project.count("pending")) == (201, 409, 1)

    url = f"http://127.0.0.1:{warehouse.server_port}"
    worker = project.worker("fastapi_orders:wq", WAREHOUSE_URL=url, no_proxy="127.0.0.1")
    wq.handle(placed.json()["task"]).result(30)
    assert http.get("/orders/7").json() == {"item": "tea", "status": "shipped"}
    assert warehouse.orders == [{"order": 7, "item": "tea"}] * 2
    assert worker.stop() == 0
    assert "The hook" not in worker.output
