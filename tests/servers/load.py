"""Tasks arriving over HTTP, with a ledger of the producer's answers."""

import threading

import httpx

from tests.support.waiting import eventually

_CLIENTS = 3
_MAX_TASKS_EACH = 20_000
_PAUSE = 0.01


class Load:
    """Posts tasks for as long as its `with` block lasts."""

    def __init__(self, producer):
        self.accepted = []
        self.refusals = []
        self._url = producer.url
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._post) for _ in range(_CLIENTS)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _post(self):
        with httpx.Client(base_url=self._url, timeout=30, trust_env=False, verify=False) as http:
            for _ in range(_MAX_TASKS_EACH):
                if self._stop.wait(_PAUSE):
                    return
                reply = http.post("/enqueue", json={"type": "generate_pdf"})
                if reply.is_success:
                    self.accepted.append(reply.json()["id"])
                else:
                    self.refusals.append((reply.status_code, reply.json()["code"]))

    def flows(self, count=100):
        """Wait until `count` more tasks have been accepted."""
        goal = len(self.accepted) + count
        eventually(lambda: len(self.accepted) >= goal, 30, explain=lambda: self.refusals[-3:])

    def completes_a_task(self, project, *, on, within):
        """Wait until a task that is accepted from now on has completed on that server."""
        start = len(self.accepted)

        def has_completed():
            recent = self.accepted[start:][-500:]
            return recent and any(on.client.zmscore("{task_queue}:completed", recent))

        eventually(has_completed, within, explain=project.outputs)

    def assert_nothing_is_lost(self, project):
        for task_id in self.accepted:
            project.wait_for_state(task_id, "completed")
        eventually(lambda: project.count("pending") == project.count("active") == 0)
        assert {status for status, _ in self.refusals} <= {500}
