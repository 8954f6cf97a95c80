"""`on_commit=session`: tasks that join a SQLAlchemy session's transaction, as its objects do."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sqlalchemy import event
from sqlalchemy.orm import Session, SessionTransaction
from sqlalchemy.util import await_only
from sqlalchemy.util.concurrency import in_greenlet

from workqueue import HeldTasks, InvalidInput

_KEY = "workqueue"


def hold_in(given: Any) -> Callable[[HeldTasks], None]:
    session = given() if hasattr(given, "session_factory") else given  # a scoped session
    session = getattr(session, "sync_session", session)
    if not isinstance(session, Session):
        raise InvalidInput(f"on_commit takes a session, not a {type(given).__name__}")
    if _KEY not in session.info:
        session.info[_KEY] = outbox = _Outbox()
        event.listen(session, "after_commit", outbox.note_commit)
        event.listen(session, "after_transaction_end", outbox.settle)
    return lambda call: session.info[_KEY].hold(session, call)


def _innermost(session: Session) -> SessionTransaction | None:
    return session.get_nested_transaction() or session.get_transaction()


class _Outbox:
    """One session's tasks, by the transaction or savepoint that they wait for."""

    def __init__(self) -> None:
        self._held: defaultdict[SessionTransaction, list[HeldTasks]] = defaultdict(list)
        self._committed: SessionTransaction | None = None

    def hold(self, session: Session, call: HeldTasks) -> None:
        self._held[_innermost(session) or session.begin()].append(call)

    def note_commit(self, session: Session) -> None:
        """An error from here would leave the session unusable, so the tasks go in settle()."""
        self._committed = _innermost(session)

    def settle(self, session: Session, transaction: SessionTransaction) -> None:
        calls = self._held.pop(transaction, None)
        if not calls or transaction is not self._committed:
            return
        if outer := transaction.nested and _innermost(session):
            self._held[outer] += calls
        elif in_greenlet():  # of an AsyncSession, whose loop must not wait for Redis
            await_only(asyncio.shield(asyncio.to_thread(HeldTasks.send, calls)))
        else:
            HeldTasks.send(calls)
