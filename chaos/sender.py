"""Sends tasks and signals over HTTP as a careful client does: with ids, until it hears yes."""

import itertools
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import httpx

from chaos.workload import VOTES, Order

_REQUEST_SIZES = (1, 1, 10, 25, 50, 75)
_RESEND_PAUSE = 0.05
_MAX_SECONDS_UNHEARD = 60


class Sender:
    """Sends on a thread, at `rate` tasks a second, for as long as `sent` is below `allowed`.

    `on_accepted` gets a request's tasks and the time when they were first sent.
    """

    def __init__(
        self,
        url: str,
        orders: Iterator[Order],
        rate: float,
        on_accepted: Callable[[list[Order], float], None] | None = None,
    ) -> None:
        self.allowed = float("inf")
        self.sent = 0
        self.resends = 0
        self._orders = orders
        self._rate = rate
        self._on_accepted = on_accepted
        self._http = httpx.Client(base_url=url, timeout=15, trust_env=False)
        self._dice = random.Random(0)
        self._closed = threading.Event()
        self._thread = ThreadPoolExecutor(1, "sender")

    def __enter__(self) -> Self:
        self._sending = self._thread.submit(self._send_all)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.shutdown()
        self._http.close()

    def is_done(self) -> bool:
        """Raises whatever stopped the sending."""
        return self._sending.done() and self._sending.result()

    def _send_all(self) -> bool:
        voted_once: list[Order] = []
        while batch := list(itertools.islice(self._orders, self._dice.choice(_REQUEST_SIZES))):
            while self.sent >= self.allowed and not self._closed.is_set():
                time.sleep(0.01)
            began = time.monotonic()
            self.sent += len(batch)
            if not self._deliver(batch):
                break
            if self._on_accepted:
                self._on_accepted(batch, began)
            # The first vote comes before its workflow asks for it, and the last often after.
            self._vote(voted_once, VOTES[1:])
            voted_once = [order for order in batch if order.kind == "workflow"]
            self._vote(voted_once, VOTES[:1])
            self._closed.wait(began + len(batch) / self._rate - time.monotonic())
        self._vote(voted_once, VOTES[1:])
        return True

    def _vote(self, workflows: list[Order], votes: tuple[int, ...]) -> None:
        for order, vote in itertools.product(workflows, votes):
            key = {"Idempotency-Key": str(vote)}
            self._post(order.id, f"/api/v1/tasks/{order.id}/signals/vote", json=vote, headers=key)

    def _deliver(self, batch: list[Order]) -> bool:
        path, body = "/api/v1/tasks/batch", {"tasks": [order.fields for order in batch]}
        if len(batch) == 1:
            path, body = self._dice.choice(("/enqueue", "/api/v1/tasks")), batch[0].fields
        return self._post(batch[0].id, path, json=body)

    def _post(self, subject: str, path: str, **request: Any) -> bool:
        deadline = time.monotonic() + _MAX_SECONDS_UNHEARD
        while not self._closed.is_set():
            try:
                reply = self._http.post(path, **request)
            except httpx.TransportError as error:
                answer = repr(error)
            else:
                if reply.is_success:
                    return True
                answer = f"{reply.status_code} {reply.text}"
                if not reply.is_server_error:
                    raise RuntimeError(f"the producer refused {subject}: {answer}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"{subject} is still not accepted: {answer}")
            self.resends += 1
            time.sleep(_RESEND_PAUSE)
        return False
