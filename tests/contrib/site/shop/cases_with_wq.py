"""Run by `manage.py test`, on each release of Django."""

from contextlib import suppress
from io import StringIO

from asgiref.sync import async_to_sync
from django.core.management import call_command
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

from shop import tasks
from shop.models import Item
from shop.tasks import echo
from workqueue import Conflict, InvalidInput, RedisUnavailable
from workqueue.contrib.django import wq
from workqueue.testing import FakeQueue


class Transactions:
    databases = "__all__"

    def setUp(self):
        self.queue = self.enterContext(FakeQueue(wq))

    def queued(self):
        return [task.payload["value"] for task in self.queue.enqueued("echo")]

    def test_it_is_checked_at_once_and_sent_after_the_commit(self):
        with transaction.atomic():
            handle = echo.enqueue(1)
            early_id = handle.id
            echo.options(on_commit=False).enqueue("at once")
            wq.enqueue_many([{"type": "echo", "payload": {"value": 2}}])
            async_to_sync(echo.aenqueue)(3)
            with self.assertRaisesRegex(InvalidInput, "pk"):
                tasks.rename.enqueue("x")
            with self.assertRaisesRegex(Conflict, "has not committed"):
                handle.result(0)
            assert self.queued() == ["at once"]
        assert sorted(map(str, self.queued())) == ["1", "2", "3", "at once"]
        self.queue.drain()
        assert (handle.id, handle.result(0)) == (early_id, 1)

    def test_a_rollback_drops_its_own_tasks(self):
        with transaction.atomic():
            echo.enqueue("before")
            with suppress(OSError), transaction.atomic():
                dropped = echo.enqueue("inner")
                raise OSError
            with transaction.atomic():
                echo.enqueue("after")
        with suppress(OSError), transaction.atomic():
            with transaction.atomic():
                echo.enqueue("outer")
            raise OSError
        with transaction.atomic(savepoint=False):
            echo.enqueue("next")
        assert self.queued() == ["before", "after", "next"]
        self.assertRaises(Conflict, dropped.get)

    def test_savepoints_that_are_made_by_hand(self):
        with transaction.atomic():
            echo.enqueue("before")
            savepoint = connection.savepoint()
            echo.enqueue("undone")
            transaction.savepoint_rollback(savepoint)
            echo.enqueue("after")
        assert self.queued() == ["before", "after"]

    def test_a_database_error_fails_only_its_own_task(self):
        Item.objects.create(name="tea")
        handles = [
            *(tasks.break_a_rule.enqueue(raw), tasks.count_on_loop.enqueue()) for raw in (0, 1)
        ]
        with self.assertLogs("workqueue.task"):
            self.queue.drain()
        assert [handle.get().state for handle in handles] == ["failed", "completed"] * 2
        assert Item.objects.count() == 1

    def test_call_command(self):
        handle = echo.enqueue(1)
        call_command("workqueue", "tasks", "--type", "echo", stdout=(output := StringIO()))
        assert handle.id in output.getvalue()

    def test_it_waits_for_every_database(self):
        for undone in ("default", "other", None):
            with transaction.atomic(using="other"):
                with transaction.atomic():
                    echo.enqueue(undone)
                    transaction.set_rollback(undone == "default")
                assert self.queued() == []
                transaction.set_rollback(undone == "other", using="other")
        assert self.queued() == [None]

    def test_unique_may_change_the_id(self):
        first = echo.options(unique="key").enqueue(1)
        with transaction.atomic():
            second = echo.options(unique="key").enqueue(2)
            transaction.on_commit(lambda: None)
            child = echo.options(depends_on=[second]).enqueue(3)
        assert second.id == first.id
        assert child.get().depends_on == [first.id]

    def test_one_refusal_loses_no_other_task(self):
        echo.options(id="taken").enqueue(0)
        with self.assertRaisesRegex(Conflict, r"1 task \(echo taken\)"), transaction.atomic():
            echo.enqueue(1)
            echo.options(id="taken").enqueue(2)
            echo.enqueue(3)
        assert self.queued() == [0, 1, 3]

    def test_handlers_of_each_kind_see_the_tests_rows(self):
        self.client.get("/add/undone")
        self.client.get("/add/tea")
        names = [name for name in vars(tasks) if "count" in name]
        handles = [getattr(tasks, name).enqueue() for name in names * 3]
        self.queue.drain()
        assert [handle.result(0) for handle in handles] == [1] * 18
        assert Item.objects.get().name == "TEA"
        assert [task.result for task in self.queue.tasks("echo")] == ["TEA"]


class InATestCase(Transactions, TestCase):
    pass


class WithRealCommits(Transactions, TransactionTestCase):
    def test_other_commit_hooks_keep_their_order_and_lose_nothing(self):
        seen = []
        with self.assertRaises(ZeroDivisionError), transaction.atomic():
            transaction.on_commit(lambda: seen.append(self.queued()))
            echo.enqueue(1)
            transaction.on_commit(lambda: seen.append(self.queued()))
            transaction.on_commit(lambda: 1 / 0)
            echo.enqueue(2)
        assert (seen, self.queued()) == ([[], [1]], [1, 2])

    def test_without_redis_the_error_names_each_task(self):
        wq.connect_with(None)
        wq.configure(redis_url="unix:///no-redis.sock")
        seen = []
        with self.assertRaises(RedisUnavailable) as raised, transaction.atomic():
            Item.objects.create(name="kept")
            first = echo.enqueue(1)
            transaction.on_commit(lambda: seen.append("hook"))
            second = tasks.rename.enqueue(2)
        assert f"2 tasks (echo {first.id}, rename {second.id}) could not" in str(raised.exception)
        assert raised.exception.not_queued == [first.id, second.id]
        assert (seen, Item.objects.count()) == (["hook"], 1)

    def test_without_autocommit_it_is_refused(self):
        transaction.set_autocommit(False)
        try:
            with self.assertRaisesRegex(InvalidInput, "autocommit"), transaction.atomic():
                echo.enqueue(1)
        finally:
            connection.rollback()
            transaction.set_autocommit(True)
