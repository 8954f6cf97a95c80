import os
import signal
from contextlib import ExitStack

import pytest

from tests.support.project import Project
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from workqueue.settings import is_setting

# A shell ignores Ctrl-C in its background jobs, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _away_from_the_developers_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in filter(is_setting, list(os.environ)):
        monkeypatch.delenv(name)
    # A test that forgets its own server reaches nothing, not the developer's Redis.
    monkeypatch.setenv("REDIS_URL", f"unix://{tmp_path}/no-redis.sock")


@pytest.fixture
def new_redis(tmp_path):
    """Makes private servers, not yet started, and kills them after the test."""
    with ExitStack() as stack:

        def make(*flags, **options):
            server = RedisServer(tmp_path, *flags, **options)
            stack.callback(server.kill)
            return server

        yield make


@pytest.fixture
def server(new_redis):
    return new_redis().start()


@pytest.fixture
def proxy(server):
    proxy = Proxy(server.port)
    yield proxy
    proxy.close()


@pytest.fixture
def new_project(tmp_path_factory):
    with ExitStack() as stack:

        def make(redis_url):
            project = Project(tmp_path_factory.mktemp("user"), redis_url)
            stack.callback(project.close)
            return project

        yield make


@pytest.fixture
def project(server, new_project):
    return new_project(server.url)


@pytest.fixture
def wq(project):
    """A client of the project's Redis, with no handlers."""
    return project.wq
