"""`on_commit=session`: tasks that join a SQLAlchemy session's transaction, as its objects do."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session
from sqlalchemy.orm.session import SessionTransactionState as State
from sqlalchemy.util import await_only, greenlet_spawn
from sqlalchemy.util.concurrency import in_greenlet

from workqueue import HeldTasks, InvalidInput

logger = logging.getLogger("workqueue")

_KEY = "workqueue_outbox"
_CANCEL_DELAY = 5


def hold_in(given: Any) -> Callable[[HeldTasks], None]:
    session = given() if hasattr(given, "session_factory") else given  # a scoped session
    session = getattr(session, "sync_session", session)
    if not isinstance(session, Session):
        raise InvalidInput(f"on_commit takes a session, not a {type(given).__name__}")
    return lambda call: _outbox_of(session).calls.append(call)


def _outbox_of(session: Session) -> _Outbox:
    """That of its innermost savepoint, or else of its transaction."""
    transaction = session.get_nested_transaction() or session.get_transaction() or session.begin()
    if _KEY not in vars(transaction):
        vars(transaction)[_KEY] = _Outbox(transaction)
    outbox: _Outbox = vars(transaction)[_KEY]
    return outbox


async def _despite_a_cancel(commit: Awaitable[None]) -> None:
    """A canceled COMMIT often goes through all the same, and nothing would tell us that it had."""
    task = asyncio.ensure_future(commit)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        give_up = asyncio.get_running_loop().call_later(_CANCEL_DELAY, task.cancel)
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        give_up.cancel()
        if not task.cancelled():
            task.result()
        raise


class _Outbox:
    """It wraps two methods of a transaction. Session events would not do: one of the application's
    own listeners that raises, or that enqueues, would keep ours from hearing of the commit.
    """

    def __init__(self, transaction: Any) -> None:
        self.calls: list[HeldTasks] = []
        self._transaction = transaction
        self._commit, transaction.commit = transaction.commit, self._on_commit
        self._close, transaction.close = transaction.close, self._on_close

    def _on_commit(self, *args: Any, **kwargs: Any) -> None:
        if self.calls and in_greenlet() and self._transaction._state is State.ACTIVE:
            self._transaction._prepare_impl()  # the flush, which is safe to cancel
            await_only(_despite_a_cancel(greenlet_spawn(self._try_commit, *args, **kwargs)))
        else:
            self._try_commit(*args, **kwargs)

    def _try_commit(self, *args: Any, **kwargs: Any) -> None:
        try:
            self._commit(*args, **kwargs)
        except BaseException as error:
            was_refused = isinstance(error, DBAPIError) and not error.connection_invalidated
            if self._transaction._state is State.COMMITTED:
                self._pass_on()
            elif self._transaction._state is State.PREPARED and not was_refused:
                logger.error(
                    "A commit was cut short, so %s will not be queued, though it may have gone "
                    "through",
                    HeldTasks.describe(self.calls),
                )
            raise

    def _on_close(self, *args: Any, **kwargs: Any) -> None:
        has_committed = self._transaction._state is State.COMMITTED
        try:
            self._close(*args, **kwargs)
        finally:
            if has_committed:
                self._pass_on()

    def _pass_on(self) -> None:
        calls, self.calls = self.calls, []
        if calls and self._transaction.nested:
            _outbox_of(self._transaction.session).calls += calls
        elif calls and in_greenlet():  # of an AsyncSession, whose loop must not wait for Redis
            await_only(asyncio.shield(asyncio.to_thread(HeldTasks.send, calls)))
        else:
            HeldTasks.send(calls)
