"""A loopback proxy that puts Redis a round trip away. It delays bytes without limiting them."""

import asyncio
import selectors
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from bench.processes import LOOPBACK, free_port, is_listening, running, wait_until


@contextmanager
def delayed(url: str, round_trip_ms: float) -> Iterator[str]:
    """Run the proxy in a process of its own, and yield the URL that leads through it."""
    address, port = urlsplit(url), free_port()
    command = [sys.executable, "-m", __name__, *map(str, (port, address.port, round_trip_ms))]
    with running(command, Path("proxy.log")):
        wait_until(lambda: is_listening(port), "the proxy to listen")
        yield address._replace(netloc=f"{LOOPBACK}:{port}").geturl()


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, chunk = await under_way.get()
            await asyncio.sleep(due - time.monotonic())
            if not chunk:
                return sink.close()
            sink.write(chunk)

    delivery = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while chunk := await source.read(1 << 20):
            under_way.put_nowait((time.monotonic() + delay, chunk))
    under_way.put_nowait((0, b""))
    await delivery


async def _serve(port: int, target_port: int, round_trip_ms: float) -> None:
    each_way = round_trip_ms / 2000

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_redis, to_redis = await asyncio.open_connection(LOOPBACK, target_port)
        await asyncio.gather(
            _relay(from_client, to_redis, each_way), _relay(from_redis, to_client, each_way)
        )

    await (await asyncio.start_server(connect, LOOPBACK, port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(
        _serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])),
        # epoll rounds each wait up to a millisecond, which select does not.
        loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector()),
    )
