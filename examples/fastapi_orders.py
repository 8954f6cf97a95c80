"""FastAPI and async SQLAlchemy: an order's task goes out only if the order was saved.

uvicorn fastapi_orders:app
workqueue worker fastapi_orders:wq
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Annotated

import httpx
from fastapi import Body, Depends, FastAPI, HTTPException
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from workqueue import CurrentTask, WorkQueue

engine = create_async_engine(
    os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///orders.db"), pool_pre_ping=True
)
new_session = async_sessionmaker(engine, expire_on_commit=False)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]
    status: Mapped[str] = mapped_column(default="new")


# The worker: one HTTP client for all tasks, and a session for each.

wq = WorkQueue()
warehouse = ContextVar[httpx.AsyncClient]("warehouse")
task_session = ContextVar[AsyncSession]("task_session")


@wq.on_start
async def connect() -> None:
    url = os.environ.get("WAREHOUSE_URL", "http://localhost:9000")
    warehouse.set(httpx.AsyncClient(base_url=url))


@wq.on_stop
async def disconnect() -> None:
    await warehouse.get().aclose()
    await engine.dispose()


@wq.middleware
async def in_a_transaction(task: CurrentTask) -> AsyncIterator[None]:
    async with new_session.begin() as session:
        task_session.set(session)
        yield


@wq.task(timeout=30)
async def ship(order_id: int) -> None:
    order = await task_session.get().get_one(Order, order_id)
    reply = await warehouse.get().post("/shipments", json={"order": order.id, "item": order.item})
    reply.raise_for_status()
    order.status = "shipped"


# The web application.


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    yield
    await engine.dispose()


async def request_session() -> AsyncIterator[AsyncSession]:
    async with new_session() as session:
        yield session


app = FastAPI(lifespan=lifespan)
Session = Annotated[AsyncSession, Depends(request_session)]


@app.put("/orders/{order_id}", status_code=201)
async def place_order(
    order_id: int, item: Annotated[str, Body(embed=True)], session: Session
) -> dict[str, str]:
    session.add(Order(id=order_id, item=item))
    handle = await ship.options(on_commit=session).aenqueue(order_id)
    try:
        await session.commit()
    except IntegrityError:
        raise HTTPException(409, "that order exists") from None
    return {"task": handle.id}


@app.get("/orders/{order_id}")
async def show_order(order_id: int, session: Session) -> dict[str, str]:
    if order := await session.get(Order, order_id):
        return {"item": order.item, "status": order.status}
    raise HTTPException(404, "there is no such order")
