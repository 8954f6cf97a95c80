"""The busiest scripts run as Redis Functions, or as plain scripts where that is not possible."""

import pytest

from tests.engine.jobs import TARGET
from workqueue import WorkQueue

OTHER_LIBRARY = "#!lua name={0}\nredis.register_function('{0}', function() return 1 end)"


def libraries(server):
    return sorted(fields[1].decode() for fields in server.client.function_list())


def calls_of(server, command):
    return server.client.info("commandstats").get(f"cmdstat_{command}", {"calls": 0})["calls"]


def assert_tasks_get_through(project):
    parent = project.wq.enqueue("job", {"n": 1})
    child = project.wq.enqueue("job", {"fail": 1}, depends_on=[parent], retries=1)
    assert child.result(30)["parents"] == [parent.result(30)]


def test_functions_that_redis_has_forgotten_are_loaded_again(project, server):
    worker = project.worker(TARGET)
    assert_tasks_get_through(project)
    loaded = libraries(server)

    server.client.function_flush()

    assert_tasks_get_through(project)
    assert len(loaded) == 1
    assert libraries(server) == loaded
    assert "WARNING" not in worker.output


@pytest.mark.parametrize("command", ["FCALL", "FUNCTION"])
def test_a_server_without_functions_does_the_same_work(new_redis, new_project, command):
    server = new_redis("--rename-command", command, "").start()
    project = new_project(server.url)
    project.worker(TARGET)

    assert_tasks_get_through(project)


def test_a_new_release_drains_a_redis_that_is_too_full_to_load_its_functions(project, wq, server):
    task = wq.enqueue("job", {"n": 1})
    server.client.function_flush()
    server.client.config_set("maxmemory", 1)

    project.worker(TARGET)

    assert task.result(30)["payload"] == {"n": 1}
    assert libraries(server) == []


def test_old_releases_functions_do_not_pile_up_and_other_programs_are_left_alone(wq, server):
    for name in ("workqueue_reports", *(f"workqueue_{release:012}" for release in range(4))):
        server.client.function_load(OTHER_LIBRARY.format(name))

    wq.enqueue("job")

    assert len(libraries(server)) == 2
    assert "workqueue_reports" in libraries(server)


def test_a_call_inherits_nothing_from_one_for_another_namespace(server):
    clients = [WorkQueue(server.url, namespace=name) for name in ("one", "two")]

    for client in clients * 2:
        client.enqueue("job")
        client.enqueue("job", delay=60)

    for client in clients:
        assert sorted(task.state for task in client.admin.tasks().tasks) == [
            *["pending"] * 2,
            *["scheduled"] * 2,
        ]
        client.close()
    assert calls_of(server, "fcall") >= 8
