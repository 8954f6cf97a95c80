"""What the two scripts give to run_producer and run_worker is what runs."""

import pytest

from tests.support.servers import free_port

# As `workqueue init` wrote them before they had a Flask app, with wrappers made on the spot.
WORKER = """
    from workqueue import WorkQueue
    from workqueue.cli import run_worker

    print("imported")
    wq = WorkQueue()

    @wq.task(process=True)
    def in_child():
        return "from a child"

    def process_task(task_type, payload):
        return task_type

    if __name__ == "__main__":
        with open(__file__) as file:
            run_worker(lambda *task: [process_task(*task), file.closed])
"""
PRODUCER = """
    from rules import check_task
    from workqueue.cli import run_producer

    def stricter(check):
        def check_more(task_type, payload):
            check(task_type, payload)
            if task_type == "wrapped":
                raise ValueError("refused by the wrapper")
        return check_more

    if __name__ == "__main__":
        print("starting")
        run_producer(stricter(check_task))
"""
RULES = """
    def check_task(task_type, payload):
        if task_type == "imported":
            raise ValueError("refused by the import")
"""
REFUSALS = {"wrapped": "refused by the wrapper", "imported": "refused by the import"}


def edit(project, name, old, new):
    source = (project.folder / name).read_text()
    assert old in source
    project.write(name, source.replace(old, new))


def test_importing_the_scripts_starts_nothing_and_needs_no_redis(project):
    script = "import producer, worker, threading; print(threading.active_count())"
    program = project.start("-c", script, REDIS_URL="no such://thing")

    assert (program.exit_code(), program.output) == (0, "1\n")
    assert not (project.folder / "logs.txt").exists()


@pytest.mark.parametrize("flags", [(), ("--processes", 1)], ids=["alone", "supervised"])
@pytest.mark.parametrize("command", [("worker.py",), ("-m", "workqueue", "worker")], ids=" ".join)
def test_the_function_given_to_run_worker_runs(project, wq, command, flags):
    project.write("worker.py", WORKER)
    port = free_port()
    worker = project.start(
        *command, *flags, port=port, PORT_WORKER=port, WORKQUEUE_CHILD_PROCESSES=1
    ).answers()

    assert wq.enqueue("job").result(30) == ["job", False]
    assert wq.enqueue("in_child").result(30) == "from a child"
    assert worker.http.get("/metrics").json()["jobs_done"] == 2
    assert worker.output.count("imported") == (3 if flags else 2)  # once in each process


@pytest.mark.parametrize("way", ["script", "command", "forked"])
def test_the_function_given_to_run_producer_runs(project, way):
    fork = "import multiprocessing; multiprocessing.set_start_method('fork', force=True)"
    project.write("producer.py", PRODUCER)
    project.write("rules.py", RULES + f"    {fork}" * (way == "forked"))
    http = project.producer(*["-v"] * (way == "command")).http

    for path in ("/enqueue", "/api/v1/tasks"):
        for task_type, cause in REFUSALS.items():
            assert http.post(path, json={"type": task_type}).json()["error"] == cause
        assert http.post(path, json={"type": "send_email"}).is_success


def test_the_enqueue_command_applies_it_too(cli, project):
    project.write("producer.py", PRODUCER)
    project.write("rules.py", RULES)

    for task_type, cause in REFUSALS.items():
        assert cli.error("enqueue", task_type, code=2) == f"Error: {cause}"
    assert cli.json("enqueue", "other")["created"]


def test_a_wrapper_takes_the_place_of_the_decorated_function(project, wq):
    edit(project, "producer.py", "run_producer(check_task", "run_producer(lambda *_: None")
    edit(project, "worker.py", "run_worker(process_task", "run_worker(lambda *_: 'wrapped'")
    project.worker()

    reply = project.producer().http.post("/enqueue", json={"type": "send_email"})

    assert wq.handle(reply.json()["id"]).result(30) == "wrapped"


@pytest.mark.parametrize("source", [None, "raise SystemExit('a program of another kind')"])
def test_without_a_producer_py_of_ours_no_rule_applies(project, source):
    (project.folder / "producer.py").unlink()
    if source:
        project.write("producer.py", source)

    assert project.producer("-v").http.post("/enqueue", json={"type": "send_email"}).is_success
    assert project.run("enqueue", "send_email").returncode == 0


@pytest.mark.slow
def test_settings_and_flags_override_what_the_script_says(project, wq):
    edit(project, "worker.py", 'threads=3, log_file="logs.txt"', 'threads=5, log_file="mine.txt"')

    def threads(*flags, **variables):
        done = project.run("worker", "--burst", *flags, **variables)
        return int(done.stderr.partition("started (")[2].split()[0])

    wq.enqueue("generate_pdf")
    assert (threads(), len(project.lines("mine.txt"))) == (5, 1)
    project.write("workqueue.yaml", "concurrency: 6")
    assert (threads(), threads(WORKQUEUE_CONCURRENCY=7), threads("--concurrency", 8)) == (6, 7, 8)


@pytest.mark.slow
def test_a_route_added_to_either_script_is_served(project):
    route = '\n@app.get("/mine")\ndef mine():\n    return "mine"\n\n\nif __name__'
    for script in ("producer.py", "worker.py"):
        edit(project, script, "\nif __name__", route)

    for program in (project.producer(), project.producer("-v"), project.worker()):
        assert program.http.get("/mine").text == "mine"


def test_a_mistake_in_the_main_block_is_one_line(cli, project):
    edit(project, "worker.py", "threads=3", "threads=tree")

    assert "NameError: name 'tree' is not defined (worker.py, line" in cli.error(
        "worker", "--check", code=1
    )
