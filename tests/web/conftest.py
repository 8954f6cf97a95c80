import os
from contextlib import contextmanager

import pytest

from tests.support.project import Project
from tests.support.servers import RedisServer
from tests.web.calls import HANDLERS
from workqueue.settings import is_setting


@contextmanager
def _shared_project(folder):
    server = RedisServer(folder).start()
    project = Project(folder, server.url)
    # Shared fixtures are made before the one that hides the developer's settings.
    project.env = dict.fromkeys(filter(is_setting, os.environ)) | project.env
    project.redis = server.client
    project.write("myapp.py", HANDLERS)
    try:
        yield project
    finally:
        project.close()
        server.kill()


@pytest.fixture(scope="package")
def _idle(tmp_path_factory):
    with _shared_project(tmp_path_factory.mktemp("idle")) as project:
        yield project, project.producer()


@pytest.fixture
def api(_idle):
    """A client of `python producer.py`, on an empty Redis with no worker."""
    project, producer = _idle
    project.redis.flushall()
    earlier = len(producer.output)
    yield producer.http
    assert "Traceback" not in producer.output[earlier:]


@pytest.fixture
def api_redis(_idle):
    return _idle[0].redis


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """A project whose myapp.py has HANDLERS, shared by a module's tests."""
    with _shared_project(tmp_path_factory.mktemp("module")) as project:
        yield project
