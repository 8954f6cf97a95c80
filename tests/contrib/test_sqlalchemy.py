"""`on_commit=session`."""

import asyncio
import threading
from contextlib import suppress

import pytest
from sqlalchemy import create_engine, event, text
from sqlalchemy.ext.asyncio import async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from workqueue import Conflict, InvalidInput, RedisUnavailable, WorkQueue

wq = WorkQueue()


@wq.task
def echo(value: str) -> str:
    return value


@pytest.fixture
def queued(fake_queue):
    queue = fake_queue(wq)
    return lambda: [task.payload["value"] for task in queue.enqueued()]


@pytest.fixture
def engine():
    engine = create_engine("sqlite:///db")
    yield engine
    engine.dispose()


def test_it_is_checked_at_once_and_sent_after_the_commit(engine, queued):
    with Session(engine) as session:
        later = echo.options(on_commit=session)
        handle = later.enqueue("a")
        later.options(retries=1).enqueue_many([{"value": "b"}])
        wq.enqueue("echo", {"value": "c"}, on_commit=session)
        with pytest.raises(InvalidInput, match="value"):
            later.enqueue(None)
        with pytest.raises(Conflict, match="has not committed"):
            handle.result()
        early_id = handle.id
        assert queued() == []
        session.commit()
        assert queued() == ["a", "b", "c"]
        assert handle.get().id == early_id


@pytest.mark.parametrize("ending", ["rollback", "close"])
def test_it_is_dropped_with_its_transaction(engine, queued, ending):
    session = Session(engine)
    echo.options(on_commit=session).enqueue("dropped")
    getattr(session, ending)()
    with session, session.begin():
        echo.options(on_commit=session).enqueue("next")
    assert queued() == ["next"]


def test_savepoints(engine, queued):
    with Session(engine) as session:
        later = echo.options(on_commit=session)
        with session.begin():
            later.enqueue("outer")
            with session.begin_nested():
                later.enqueue("released")
                with suppress(OSError), session.begin_nested():
                    with session.begin_nested():
                        later.enqueue("released, then undone")
                    raise OSError
            assert queued() == []
        with session.begin_nested():
            later.enqueue("released, then rolled back")
        session.rollback()
        session.begin_nested()
        later.enqueue("in an open savepoint")
        session.commit()
    assert queued() == ["outer", "released", "in an open savepoint"]


def test_a_scoped_session_stands_for_the_callers_own(engine, queued):
    sessions = scoped_session(sessionmaker(engine))
    later = echo.options(on_commit=sessions)
    later.enqueue("mine")
    other = threading.Thread(target=lambda: (later.enqueue("other"), sessions.commit()))
    other.start()
    other.join()
    assert queued() == ["other"]
    sessions.remove()


def test_async_sessions(queued):
    async def main():
        engine = create_async_engine("sqlite+aiosqlite:///db")
        sessions = async_scoped_session(async_sessionmaker(engine), asyncio.current_task)
        async with sessions() as session, session.begin():
            handle = await echo.options(on_commit=sessions).aenqueue("kept")
            handle.when_queued(lambda: threads.append(threading.current_thread()))
            with suppress(OSError):
                async with session.begin_nested():
                    await wq.aenqueue("echo", {"value": "undone"}, on_commit=session)
                    raise OSError
            assert queued() == []
        await engine.dispose()

    threads = []
    asyncio.run(main())
    assert queued() == ["kept"]
    assert threads != [threading.current_thread()], "the event loop waited for Redis"


def test_without_redis_the_commit_stands_and_the_error_names_the_tasks(engine):
    wq.close()
    with Session(engine) as session:
        with pytest.raises(RedisUnavailable, match="has committed") as raised, session.begin():
            session.execute(text("CREATE TABLE kept AS SELECT 1"))
            handle = echo.options(on_commit=session).enqueue("a")
        assert raised.value.not_queued == [handle.id]
        assert f"echo {handle.id}" in str(raised.value)
        assert session.scalar(text("SELECT * FROM kept")) == 1


def test_a_queue_whose_key_is_taken_loses_no_other_task_of_the_commit(engine, server):
    app = WorkQueue(server.url)
    server.client.set("{task_queue}:queue:taken", "by another program")

    with pytest.raises(RedisUnavailable) as raised, Session(engine) as session, session.begin():
        before, refused, after = (
            app.enqueue("job", queue=queue, on_commit=session)
            for queue in ("default", "taken", "default")
        )

    assert raised.value.not_queued == [refused.id]
    assert [before.get().state, after.get().state] == ["pending", "pending"]


def test_the_applications_own_listeners_lose_no_task(engine, queued):
    sessions = sessionmaker(engine)

    @event.listens_for(sessions, "after_commit")
    def enqueue_and_raise(session):
        echo.options(on_commit=session).enqueue("from the listener")
        raise ZeroDivisionError

    with sessions() as session, pytest.raises(ZeroDivisionError):
        session.commit()
    with sessions() as session:
        echo.options(on_commit=session).enqueue("before")
        with pytest.raises(ZeroDivisionError):
            session.commit()
        assert queued() == ["from the listener", "before", "from the listener"]


def test_a_commit_that_is_cut_short_names_its_tasks(engine, queued, caplog):
    @event.listens_for(engine, "commit")
    def cancel(_):
        raise asyncio.CancelledError

    with Session(engine) as session, pytest.raises(asyncio.CancelledError):
        session.execute(text("SELECT 1"))
        handle = echo.options(on_commit=session).enqueue("a")
        session.commit()
    assert queued() == []
    assert f"1 task (echo {handle.id}) will not be queued" in caplog.text


def test_a_cancel_waits_for_a_commit_that_is_under_way(queued):
    async def main():
        engine, caller = create_async_engine("sqlite+aiosqlite:///db"), asyncio.current_task()
        event.listen(engine.sync_engine, "commit", lambda _: caller.cancel())
        async with async_sessionmaker(engine)() as session:
            await session.execute(text("CREATE TABLE kept AS SELECT 1"))
            await echo.options(on_commit=session).aenqueue("kept")
            with pytest.raises(asyncio.CancelledError):
                await session.commit()
            assert await session.scalar(text("SELECT * FROM kept")) == 1
        await engine.dispose()

    asyncio.run(main())
    assert queued() == ["kept"]


def test_only_a_session_will_do(engine, queued):
    for wrong in (True, "session", engine, sessionmaker(engine)):
        with pytest.raises(InvalidInput, match="on_commit"):
            echo.options(on_commit=wrong).enqueue("a")
    echo.options(on_commit=False).enqueue("at once")
    assert queued() == ["at once"]
