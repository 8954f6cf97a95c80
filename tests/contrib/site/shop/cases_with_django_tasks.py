"""Run by `manage.py test`, from Django 6."""

import pickle
from datetime import timedelta

import django
from asgiref.sync import async_to_sync
from django.db import transaction
from django.tasks import default_task_backend, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.test import TestCase
from django.utils import timezone

from shop import jobs
from shop.models import Item
from shop.tasks import echo
from workqueue import InvalidInput, TaskCanceled
from workqueue.contrib.django import options, wq
from workqueue.testing import FakeQueue


class Backend(TestCase):
    databases = "__all__"

    def setUp(self):
        self.queue = self.enterContext(FakeQueue(wq))

    def finish(self, result):
        self.queue.drain()
        result.refresh()
        return result

    def signals(self):
        return [item.name.split() for item in Item.objects.using("other").order_by("pk")]

    def test_arguments_come_back_as_they_were_given(self):
        args, kwargs = [1, "2", [3], None], {"last": "x", "first": 5}
        result = jobs.mixed.enqueue(*args, **kwargs)
        assert (result.status, result.attempts, result.started_at) == ("READY", 0, None)
        assert self.finish(result).return_value == [1, "2", [[3], None], "x", {"first": 5}]

        stored = jobs.mixed.get_result(result.id)
        assert (stored.args, stored.kwargs, stored.task) == (args, kwargs, jobs.mixed)
        assert stored.enqueued_at <= stored.started_at <= stored.finished_at
        assert (stored.status, stored.attempts, stored.errors) == ("SUCCESSFUL", 1, [])
        assert wq.admin.get(result.id).type == "shop.jobs.mixed"
        assert self.signals() == [[result.id, "RUNNING"], [result.id, "SUCCESSFUL"]]

    def test_a_bad_call_is_refused_at_once(self):
        self.assertRaises(TypeError, jobs.sell.enqueue)
        self.assertRaises(TypeError, jobs.sell.enqueue, timezone.now())
        self.assertRaises(InvalidTask, jobs.sell.using, queue_name="unknown")
        self.assertRaises(InvalidTask, jobs.sell.using, queue="low")
        with self.assertRaisesRegex(InvalidInput, "missing a required argument: 'name'"):
            wq.enqueue("shop.jobs.sell", {"title": "tea"})
        with self.assertRaisesRegex(InvalidTask, "no option retires"):
            task(options(retires=1)(jobs.undeclared))
        assert self.queue.tasks() == []

    def test_an_async_task_gets_its_arguments_unconverted(self):
        Item.objects.create(name="tea")
        result = async_to_sync(jobs.count.aenqueue)("7")
        self.queue.drain()
        assert async_to_sync(jobs.count.aget_result)(result.id).return_value == [1, "7"]
        stored = wq.admin.get(result.id)
        assert (stored.queue, stored.priority, stored.payload) == ("mail", 5, {"plus": "7"})

    def test_an_async_task_with_no_receivers_of_the_projects(self):
        for signal in (task_started, task_finished):
            signal.disconnect(jobs.record)
            self.addCleanup(signal.connect, jobs.record)
        assert self.finish(jobs.count.enqueue()).return_value == [0, 0]

    def test_priority_and_run_after(self):
        later = timezone.now() + timedelta(hours=1)
        last = jobs.mixed.using(run_after=later, priority=100, queue_name="Mail").enqueue(0)
        results = {p: jobs.mixed.using(priority=p).enqueue(p) for p in (0, 10, -3, 11)}
        plain = jobs.count.using(priority=0).enqueue()
        self.queue.drain()
        started = [id for id, status in self.signals() if status == "RUNNING" and id != plain.id]
        assert started == [*(results[p].id for p in (11, 10, 0, -3)), last.id]
        stored = jobs.mixed.get_result(last.id)
        assert (stored.task.run_after, stored.task.priority) == (later, 100)
        assert (stored.task.queue_name, stored.started_at >= later) == ("Mail", True)
        assert jobs.count.get_result(plain.id).task.priority == 0

    def test_errors(self):
        with self.assertLogs("django.tasks", "ERROR") as logs:
            result = self.finish(jobs.sell.enqueue("tea"))
        (error,) = result.errors
        assert (result.status, error.exception_class) == ("FAILED", jobs.OutOfStock)
        assert "no tea" in error.traceback
        assert logs.records[0].exc_info[0] is jobs.OutOfStock
        assert self.signals() == [[result.id, "RUNNING"], [result.id, "FAILED"]]

        assert "not JSON" in self.finish(jobs.not_json.enqueue()).errors[0].traceback
        hung = self.finish(jobs.hang.enqueue())
        assert hung.errors[0].exception_class is TimeoutError
        assert self.signals()[-1] == [hung.id, "FAILED"]

        wq.admin.cancel((canceled := jobs.sell.enqueue("x")).id)
        assert self.finish(canceled).errors[0].exception_class is TaskCanceled

    def test_the_context_counts_retries(self):
        for attempt in (1, 3, 8):
            result = self.finish(jobs.succeed_at.enqueue(attempt))
            errors = min(attempt - 1, 5)
            assert result.return_value == [attempt, result.id, "RUNNING", [attempt], errors]
            assert (result.attempts, len(result.errors)) == (attempt, errors)

    def test_limits_steps_and_call_options(self):
        result = jobs.export.using(id="one", metadata={"by": "ada"}).enqueue("acme")
        assert (result.id, self.finish(result).return_value) == ("one", "acme")
        assert Item.objects.count() == 1
        assert wq.admin.get("one").metadata["by"] == "ada"
        after = jobs.mixed.using(depends_on=[result]).enqueue(1)
        assert wq.admin.get(after.id).depends_on == ["one"]
        if django.VERSION >= (6, 1):
            assert wq.registry.limits()["shop.jobs.export"]["shop.jobs.export"].key == "tenant"
            assert pickle.loads(pickle.dumps(jobs.export)) == jobs.export

    def test_task_enqueued_is_sent_after_the_commit(self):
        seen = []

        def note(task_result, **_):
            seen.append(wq.admin.get(task_result.id).state)

        task_enqueued.connect(note)
        self.addCleanup(task_enqueued.disconnect, note)
        with transaction.atomic():
            result = jobs.sell.enqueue("tea")
            assert (seen, result.enqueued_at, bool(result.id)) == ([], None, True)
            self.assertRaisesRegex(TaskResultDoesNotExist, "transaction commits", result.refresh)
        with transaction.atomic():
            jobs.sell.enqueue("dropped")
            jobs.sell.using(on_commit=False).enqueue("at once")
            transaction.set_rollback(True)
        assert seen == ["pending"] * 2
        assert result.enqueued_at

    def test_results_that_are_not_its_own(self):
        for unknown in ("nothing", "no such id!", echo.enqueue().id):
            self.assertRaises(TaskResultDoesNotExist, default_task_backend.get_result, unknown)
        self.assertRaises(TaskResultMismatch, jobs.mixed.get_result, jobs.sell.enqueue(1).id)
