"""A model for your own tests: both scripts on a fake Redis, with no server and no port."""

import pytest

import producer
import worker


@pytest.fixture
def queue(fake_queue):
    return fake_queue(worker.wq, producer.wq)


def test_a_task_is_run_and_counted(queue):
    task = {"type": "resize_image", "payload": {"new_x": 64, "new_y": 48}}
    reply = producer.app.test_client().post("/enqueue", json=task)
    assert [queued.id for queued in queue.enqueued()] == [reply.json["id"]]

    queue.drain()

    metrics = worker.app.test_client().get("/metrics").json
    assert metrics == {"total_jobs_in_queue": 0, "jobs_done": 1, "jobs_failed": 0}


def test_an_email_needs_a_subject(queue):
    task = {"type": "send_email", "payload": {"to": "alice@example.com"}}
    reply = producer.app.test_client().post("/enqueue", json=task)

    assert reply.status_code == 400
    assert "needs 'subject'" in reply.json["error"]
    assert queue.enqueued() == []
