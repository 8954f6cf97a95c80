import pytest

from tests.engine.jobs import TARGET, release, starts
from tests.support.waiting import eventually


def test_both_processes_outlive_an_absent_redis_a_restart_and_a_script_flush(
    new_redis, new_project
):
    server = new_redis(durable=True)
    project = new_project(server.url)
    producer, worker = project.producer(), project.worker(TARGET, wait=False).answers()

    def post(**payload):
        return producer.http.post("/enqueue", json={"type": "job", "payload": payload})

    def all_say(text, times):
        for program in (producer, worker):
            assert program.says(text, times).output.count(text) == times

    all_say("make redis-up", 1)
    assert post().status_code == 500
    server.start()
    all_say("is back", 1)

    running = post(until="go").json()["id"]
    eventually(lambda: starts(project))
    server.kill()
    all_say("Cannot reach Redis", 2)
    release(project)
    project.wait_for_lines(1)
    server.start()
    all_say("is back", 2)
    assert len(project.wait_for_state(running, "completed").attempts) == 1

    server.client.script_flush()
    server.client.function_flush()
    project.wait_for_state(post().json()["id"], "completed")
    assert len(starts(project)) == 2
    all_say("Cannot reach Redis", 2)


def test_a_worker_rejoins_a_redis_that_came_back_empty(project, server, wq):
    project.worker(TARGET)
    server.kill()
    server.start()

    assert wq.enqueue("job", {"n": 1}).result(20)["payload"] == {"n": 1}


def test_a_restart_of_redis_makes_no_live_worker_look_dead(new_redis, new_project):
    server = new_redis(durable=True).start()
    project = new_project(server.url)
    workers = [project.worker(TARGET, WORKQUEUE_CONCURRENCY=1) for _ in range(2)]
    handles = [project.wq.enqueue("job", {"until": "go"}) for _ in workers]
    eventually(lambda: len(starts(project)) == 2)
    server.client.hincrby("{task_queue}:meta", "clock_offset", 600_000)
    server.kill()
    for worker in workers:
        worker.says("Cannot reach Redis")
    server.start()
    for worker in workers:
        worker.says("is back")
    release(project)

    assert {handle.result(20)["pid"] for handle in handles} == {worker.pid for worker in workers}
    assert len(starts(project)) == 2


def test_a_lost_reply_to_an_enqueue_makes_one_task(project, server, proxy):
    producer = project.producer(REDIS_URL=proxy.url)
    proxy.lose_reply(to=b'"new_tasks"')

    reply = producer.http.post("/api/v1/tasks", json={"type": "job"})

    assert (reply.status_code, proxy.replies_lost) == (201, 1)
    assert server.client.llen("task_queue") == 1


@pytest.mark.parametrize(
    "lost",
    [{"holding": b'"stamp"'}, {"to": b'"completions"'}, {"to": b'"verdict":"retry"'}],
    ids=["claim", "finish", "retry"],
)
def test_a_lost_reply_to_a_worker_strands_nothing_and_repeats_nothing(project, wq, proxy, lost):
    project.worker(TARGET, REDIS_URL=proxy.url)
    proxy.lose_reply(**lost)

    task = wq.enqueue("job", {"fail": 1}, retries=3)
    task.result(20)
    eventually(lambda: proxy.replies_lost == 1)
    wq.enqueue("nothing").result(20)

    assert len(starts(project)) == 2
    assert (task.get().retries, len(task.get().attempts)) == (2, 2)
    assert sum(queue.total_done for queue in wq.admin.queue_stats()) == 2
