"""Connections to fakeredis, which runs the same Lua as a real server."""

from workqueue.errors import SetupError
from workqueue.store.redis.client import Connect


def fake_connector() -> Connect:
    try:
        import lupa  # noqa: F401
        from fakeredis import FakeRedisConnection, FakeServer
    except ImportError:
        raise SetupError("the fake queue needs WorkQueue's extra `testing`") from None
    server = FakeServer(version=(7,))
    return lambda: FakeRedisConnection(server=server, protocol=2)
