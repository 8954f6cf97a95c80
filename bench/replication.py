"""What waiting for a replica costs an enqueue: `python -m bench.replication`."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import redis

from bench.processes import LOOPBACK, exit_on_signals, wait_until
from bench.redis_server import private_redis, server_version
from workqueue import WorkQueue

TASK = {"type": "send_email", "payload": {"to": "alice@example.com", "subject": "Welcome"}}
BULK = 1000
REPLICA_WAIT = 10


def enqueue_one(wq: WorkQueue) -> int:
    wq.enqueue(TASK["type"], TASK["payload"])
    return 1


def enqueue_bulk(wq: WorkQueue) -> int:
    return len(wq.enqueue_many([TASK] * BULK))


def measure(url: str, *, bulk: bool, wait: bool, seconds: float) -> float:
    """Enqueues a second from one thread, into an empty primary whose replica has caught up."""
    enqueue = enqueue_bulk if bulk else enqueue_one
    with redis.Redis.from_url(url, socket_timeout=60) as primary:
        primary.pipeline(transaction=False).flushall().wait(1, 30_000).execute()
        wq = WorkQueue(url, replica_wait=REPLICA_WAIT if wait else 0)
        enqueue(wq)
        primary.config_resetstat()
        count, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            count += enqueue(wq)
        wq.close()
        if ("cmdstat_wait" in primary.info("commandstats")) != wait:
            raise RuntimeError("the replica dropped out, so this run did not measure WAIT")
    return count / elapsed


def replicate(primary_url: str, replica_url: str) -> None:
    with redis.Redis.from_url(primary_url) as primary, redis.Redis.from_url(replica_url) as replica:
        primary.config_set("repl-diskless-sync-delay", 0)
        replica.replicaof(LOOPBACK, urlsplit(primary_url).port)
        wait_until(lambda: primary.info().get("slave0", {}).get("state") == "online", "the replica")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="length of each run")
    parser.add_argument("--runs", type=int, default=5, help="runs for each figure")
    options = parser.parse_args()
    exit_on_signals()
    with (
        tempfile.TemporaryDirectory() as primary_folder,
        tempfile.TemporaryDirectory() as replica_folder,
        private_redis(Path(primary_folder)) as url,
        private_redis(Path(replica_folder)) as replica_url,
    ):
        replicate(url, replica_url)
        print(f"{server_version()}, one replica on loopback, median of {options.runs} runs\n")
        print("| Enqueues/s | Without WAIT | With WAIT | Cost |\n| --- | --- | --- | --- |")
        for name, bulk in (("One by one", False), (f"{BULK:,} a call", True)):
            # In turns, so that a drift in the machine's speed falls on both alike.
            runs = [
                [measure(url, bulk=bulk, wait=on, seconds=options.seconds) for on in (False, True)]
                for _ in range(options.runs)
            ]
            without, waiting = map(statistics.median, zip(*runs, strict=True))
            print(f"| {name} | {without:,.0f} | {waiting:,.0f} | {1 - waiting / without:.0%} |")


if __name__ == "__main__":
    main()
