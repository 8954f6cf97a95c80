"""Mistakes in an application are refused early, by name."""

import asyncio
import functools
import inspect
import socket
from contextlib import contextmanager

import pytest
from pydantic import SecretStr

from workqueue import Limit, RedisUnavailable, WorkQueue
from workqueue.errors import SetupError

IN_ORDER = Limit("mail", key="subject", ordered=True)


def send(to: str, subject: str = "Hello") -> str:
    """Sends mail."""
    return f"{subject}, {to}"


def takes_any_number(*numbers): ...
def takes_a_socket(connection: socket.socket): ...
def takes_a_secret(password: SecretStr): ...


def around(task):
    yield


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda wq: wq.task("mail"), r"task\(name='mail'\)"),
        (lambda wq: wq.task(retry=3)(send), "send: @wq.task has no option retry"),
        (lambda wq: wq.task(retries=-1)(send), "send: retries must be"),
        (lambda wq: wq.task(name=" ")(send), "name must not be empty"),
        (lambda wq: [wq.task(send), wq.task(send)], "two handlers are named send"),
        (lambda wq: wq.task(functools.partial(send, "a")), "must be a function or a method"),
        (lambda wq: wq.task(takes_any_number), r"\*numbers cannot be filled"),
        (lambda wq: wq.task(takes_a_socket), "takes_a_socket: its arguments must be JSON.*socket"),
        (lambda wq: wq.task(takes_a_secret), "stored as asterisks"),
        (lambda wq: wq.task(limit=["a", 1])(send), "send: limit must be a valid string"),
        (lambda wq: wq.task(limit=["a", "a"])(send), "it has the limit a twice"),
        (lambda wq: wq.task(limit=Limit("a"))(send), "limit a: a limit needs rate_limit"),
        (lambda wq: wq.task(limit=[Limit("a", key="x")])(send), "'x' is not one of its arguments"),
        (lambda wq: wq.task(ordered=True)(send), "ordered needs a key"),
        (lambda wq: wq.task(key="to", ordered=True, max_running=2)(send), "with max_running"),
        (lambda wq: wq.task(key="to", ordered=True, limit=[IN_ORDER])(send), "only one of its"),
        (lambda wq: wq.task(backoff=9, max_backoff=1)(send), "longer than max_backoff"),
        (lambda wq: wq.task(expires=0)(send), "expires must be greater than 0"),
        (lambda wq: wq.task(debounce=1)(send), "has no option debounce"),
        (lambda wq: wq.task(max_running=1, key=["to"])(send), "key must be a valid string"),
        (lambda wq: wq.task(process="always")(send), "process must be true or false"),
        (lambda wq: wq.task(name=5)(send), "name must be a valid string"),
        (lambda wq: wq.task(queue=["a"])(send), "queue must be a valid string"),
        (lambda wq: wq.task(retry_on=OSError())(send), "retry_on must be an exception class"),
        (lambda wq: wq.fallback(around), r"must take \(task_type, payload\)"),
        (lambda wq: wq.check("rule"), r"must take \(task_type, payload\)"),
        (lambda wq: wq.task(rate_limit="fast")(send), "rate_limit must be like 10/s"),
        (lambda wq: wq.task(max_running=1, key="user")(send), "'user' is not one of its arguments"),
        (lambda wq: wq.task(limit="vendor")(send), "no task gives the limit vendor"),
        (lambda wq: wq.cron(send), "cron needs a time"),
        (lambda wq: wq.cron("9 o'clock")(send), "is not a cron expression"),
        (lambda wq: wq.cron("@daily", tz="Mars/Base")(send), "not 'Mars/Base'"),
        (lambda wq: wq.cron(every=30)(send), "schedule send: .*payload.to is required"),
        (lambda wq: wq.middleware(send), "middleware send must be a plain generator"),
        (lambda wq: wq.middleware(contextmanager(around)), "must be a plain generator"),
        (lambda wq: wq.on_start(send), r"the hook send must take \(\)"),
        (lambda wq: wq.on_failure(around), r"must take \(task, error\)"),
        (lambda wq: wq.configure(concurency=3), "did you mean 'concurrency'"),
    ],
)
def test_a_mistake_is_refused_before_any_task_runs(app, mistake, cause):
    with pytest.raises(SetupError, match=cause):
        mistake(app)
        app.registry.verify()


def test_a_task_is_still_the_function(app):
    task = app.task(send)

    assert task("Ada") == "Hello, Ada"
    assert (task.__name__, task.__doc__) == ("send", "Sends mail.")
    assert inspect.signature(task) == inspect.signature(send)
    assert asyncio.run(app.task(asyncio.sleep)(0, "slept")) == "slept"


def test_nothing_is_read_or_connected_until_first_use(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKQUEUE_CONCURRENCY", "not a number")
    app = WorkQueue(namespace="shop")
    task = app.task(send)
    monkeypatch.setenv("WORKQUEUE_CONCURRENCY", "7")

    assert (app.settings.concurrency, app.settings.namespace) == (7, "shop")
    with pytest.raises(RedisUnavailable, match="cannot reach Redis"):
        task.enqueue("Ada")
