"""`workqueue producer` and `python producer.py`."""

from functools import partial

from flask import Flask

from workqueue.client.registry import CheckTask
from workqueue.runner.http_server import serve_producer
from workqueue.runner.launch import Launch, refuse_unusable_redis
from workqueue.runner.targets import from_script, import_object
from workqueue.web.producer import create_producer


def _find_check(path: str | None) -> CheckTask | None:
    check: CheckTask | None = import_object(path) if path else from_script("producer", "check_task")
    return check


def _load_flask(launch: Launch, check_path: str | None) -> Flask:
    return create_producer(launch.load(), _find_check(check_path))


def produce(launch: Launch, check_path: str | None) -> None:
    app = launch.load()
    _find_check(check_path)
    refuse_unusable_redis(app)
    serve_producer(app, partial(_load_flask, launch, check_path))
