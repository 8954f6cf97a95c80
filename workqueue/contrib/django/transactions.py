"""Holding the tasks that are enqueued inside `transaction.atomic()`.

They are among the connection's commit hooks, so Django drops them on each kind of rollback.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any
lazy from unittest.mock import patch

from django.db import Error, connections, transaction

from workqueue import HeldTasks, InvalidInput, WorkQueueError

# One of Django's, of which its stubs leave out the parts that are used here.
type Connection = Any


class _Waiting:
    """A commit hook. Its tasks go once every transaction that was open has committed."""

    def __init__(self, call: HeldTasks, aliases: set[str], alias: str) -> None:
        self._call = call
        self._aliases = aliases
        self._alias = alias

    def release(self) -> list[HeldTasks]:
        self._aliases.discard(self._alias)
        return [] if self._aliases else [self._call]

    def __call__(self) -> None:
        """Only captureOnCommitCallbacks() gets to call it."""
        HeldTasks.send(self.release())


class _EarlierSavepoints:
    """Those whose rollback drops a hook. Django's own set lacks any that were made by hand."""

    def __init__(self, connection: Connection) -> None:
        self._latest = connection.savepoint_state

    def __contains__(self, savepoint_id: str) -> bool:
        return bool(int(savepoint_id.rpartition("x")[2]) <= self._latest)


def _is_waiting(hook: tuple[Any, ...]) -> bool:
    return isinstance(hook[1], _Waiting)


def _is_in_transaction(connection: Connection) -> bool:
    """A TestCase's own never commits, and so does not count."""
    return not all(block._from_testcase for block in connection.atomic_blocks)


def open_transaction() -> Callable[[HeldTasks], None] | None:
    opened = list(filter(_is_in_transaction, connections.all(initialized_only=True)))
    return partial(_hold, opened) if opened else None


def _hold(opened: list[Connection], call: HeldTasks) -> None:
    if not all(connection.commit_on_exit for connection in opened):
        raise InvalidInput(
            "with autocommit off, Django does not say when a transaction commits: enqueue after "
            "the commit, or with on_commit=False"
        )
    aliases = {connection.alias for connection in opened}
    for connection in opened:
        hook = _Waiting(call, aliases, connection.alias)
        connection.run_on_commit.append((_EarlierSavepoints(connection), hook, False))
        connection.run_and_clear_commit_hooks = partial(_run_hooks, connection)


def _run_hooks(connection: Connection) -> None:
    """Django drops the hooks behind one that raises. That must lose neither tasks nor hooks."""
    del connection.run_and_clear_commit_hooks
    calls: list[HeldTasks] = []
    hooks, connection.run_on_commit = connection.run_on_commit, []

    def send_first(count: int) -> None:
        with suppress(WorkQueueError):  # it is raised at the end
            HeldTasks.send(calls[:count])

    for is_ours, same in groupby(hooks, _is_waiting):
        if is_ours:
            calls += [*hook[1].release() for hook in same]
            connection.run_on_commit.append((set(), partial(send_first, len(calls)), False))
        else:
            connection.run_on_commit += same
    try:
        connection.run_and_clear_commit_hooks()
    finally:
        HeldTasks.send(calls)


def repair_test_transaction(connection: Connection) -> None:
    """Call it before and after a task, whose database error breaks a TestCase's transaction."""
    if not connection.in_atomic_block or _is_in_transaction(connection):
        return
    # Past Django's cursors, which refuse a broken transaction and count in assertNumQueries.
    with connection.wrap_database_errors, closing(connection.connection.cursor()) as cursor:
        if not connection.needs_rollback:
            with suppress(Error), connection.wrap_database_errors:
                cursor.execute("SAVEPOINT before_task")
                return
        cursor.execute("ROLLBACK TO SAVEPOINT before_task")
        connection.needs_rollback = False


@contextmanager
def commits_inside_tests() -> Iterator[None]:
    """In a TestCase, the end of the application's outermost block stands for its commit."""
    leave = transaction.Atomic.__exit__

    def leave_and_send(block: transaction.Atomic, *raised: Any) -> None:
        leave(block, *raised)
        connection: Connection = transaction.get_connection(block.using)
        if connection.in_atomic_block and not _is_in_transaction(connection):
            hooks = connection.run_on_commit
            connection.run_on_commit = [hook for hook in hooks if not _is_waiting(hook)]
            if not connection.needs_rollback:
                HeldTasks.send([*hook[1].release() for hook in filter(_is_waiting, hooks)])

    with patch.object(transaction.Atomic, "__exit__", leave_and_send):
        yield
