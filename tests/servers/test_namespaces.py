"""Namespaces on one server share nothing."""

from workqueue import WorkQueue


def test_ids_keys_pauses_and_workers_are_each_namespaces_own(project, wq, server):
    other = WorkQueue(server.url, namespace="other")
    other.admin.pause("default")
    waiting = other.enqueue("resize_image", id="same", unique="key")
    other.enqueue("resize_image", queue="high")
    before = {key: server.client.dump(key) for key in server.client.scan_iter()}

    project.worker()
    assert wq.enqueue("generate_pdf", id="same", unique="key").result(20) is None

    assert len(project.lines()) == 1
    assert (waiting.get().type, waiting.get().state) == ("resize_image", "pending")
    assert other.admin.workers() == []
    assert {key: server.client.dump(key) for key in before} == before
    assert all(key == b"other" or key.startswith(b"{other}:") for key in before)
    assert all(key.startswith(b"{task_queue}:") for key in {*server.client.keys()} - {*before})
    other.close()
