import pytest

from tests.support.project import Project
from tests.support.servers import RedisServer
from workqueue import WorkQueue


@pytest.fixture
def app():
    return WorkQueue()


@pytest.fixture
def queue(app, fake_queue):
    return fake_queue(app)


@pytest.fixture
def use(project):
    """Points a module of tests/python/apps at the project's Redis. Returns a worker's TARGET."""
    used = []

    def point(module):
        module.wq.configure(redis_url=project.env["REDIS_URL"])
        used.append(module)
        return f"{module.__name__}:wq"

    yield point
    for module in used:
        module.wq.close()


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory):
    """One Redis and one worker for a test module. The worker runs the module's `tasks`."""
    tasks = request.module.tasks
    folder = tmp_path_factory.mktemp("shared")
    server = RedisServer(folder).start()
    project = Project(folder, server.url)
    project.server = server
    try:
        tasks.wq.configure(redis_url=server.url)
        project.running = project.worker(f"{tasks.__name__}:wq", WORKQUEUE_CHILD_PROCESSES=1)
        yield project
    finally:
        tasks.wq.close()
        project.close()
        server.kill()
