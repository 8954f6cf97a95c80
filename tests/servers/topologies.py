"""Replicas, Sentinels and a Cluster, made of real servers on loopback."""

from redis.crc import key_slot

from tests.support.servers import free_port
from tests.support.waiting import eventually

SERVICE = "jobs"
SLOTS = 16384
_EVERY_PACKET = -2
QUICK_SYNC = ("--repl-diskless-sync-delay", 0)


def addresses(servers):
    return ",".join(f"127.0.0.1:{server.port}" for server in servers)


def follow(replica, primary, port=None):
    """Make `replica` replicate `primary`, perhaps by way of another port."""
    replica.client.replicaof("127.0.0.1", port or primary.port)
    wait_for_replica(primary)


def wait_for_replica(primary):
    def confirms_a_write():
        pipeline = primary.client.pipeline(transaction=False)
        return pipeline.publish("probe", "").wait(1, 100).execute()[-1]

    eventually(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
    eventually(confirms_a_write)


class Sentinels:
    """A primary, a replica and three Sentinels."""

    def __init__(self, new_redis, down_after=2):
        self.primary, self.replica = (new_redis(*QUICK_SYNC).start() for _ in range(2))
        follow(self.replica, self.primary)
        self.sentinels = [
            start_sentinel(new_redis, self.primary, down_after=down_after) for _ in range(3)
        ]
        self.url = f"redis+sentinel://{addresses(self.sentinels)}/{SERVICE}"
        for sentinel in self.sentinels:
            eventually(lambda client=sentinel.client: self._is_informed(client), 40)

    @staticmethod
    def _is_informed(client):
        links = [replica["master-link-status"] for replica in client.sentinel_slaves(SERVICE)]
        return links == ["ok"] and len(client.sentinel_sentinels(SERVICE)) == 2

    def wait_for_election(self):
        def names_the_replica(sentinel):
            return sentinel.client.sentinel_get_master_addr_by_name(SERVICE)[1] == self.replica.port

        eventually(lambda: any(map(names_the_replica, self.sentinels)), 60)


def start_sentinel(new_redis, primary, *directives, password=None, down_after=2):
    sentinel = new_redis("--sentinel", password=password)
    lines = (
        f"sentinel monitor {SERVICE} 127.0.0.1 {primary.port} 2",
        f"sentinel down-after-milliseconds {SERVICE} {down_after * 1000}",
        f"sentinel failover-timeout {SERVICE} 5000",
        *directives,
    )
    config = sentinel.folder / "sentinel.conf"
    config.write_text("".join(f"{line}\n" for line in lines))
    sentinel.flags.insert(0, str(config))
    return sentinel.start()


class Cluster:
    """Three primaries, with a third of the slots each."""

    def __init__(self, new_redis):
        self._new_redis = new_redis
        self._bus_ports = {}
        self.nodes = [self._start_node() for _ in range(3)]
        self.url = f"redis+cluster://{addresses(self.nodes)}"
        for index, node in enumerate(self.nodes):
            _cluster(node, "SET-CONFIG-EPOCH", index + 1)
            _cluster(node, "ADDSLOTSRANGE", index * SLOTS // 3, (index + 1) * SLOTS // 3 - 1)
        for index, node in enumerate(self.nodes):
            self._introduce(node, self.nodes[:index])
        for node in self.nodes:
            eventually(lambda node=node: b"cluster_state:ok" in _cluster(node, "INFO"), 30)

    def _start_node(self):
        bus_port = free_port()
        flags = ("--cluster-enabled", "yes", "--cluster-node-timeout", 3000, *QUICK_SYNC)
        node = self._new_redis(
            *flags, "--cluster-port", bus_port, "--enable-debug-command", "yes"
        ).start()
        self._bus_ports[node] = bus_port
        return node

    def _introduce(self, node, others):
        for other in others:
            _cluster(node, "MEET", "127.0.0.1", other.port, self._bus_ports[other])

    def first_owner(self, namespace):
        slot = key_slot(namespace.encode())
        return self.nodes[sum(slot >= third * SLOTS // 3 for third in (1, 2))]

    def add_replica(self, primary):
        replica, primary_id = self._start_node(), _cluster(primary, "MYID")
        self._introduce(replica, self.nodes)
        eventually(lambda: primary_id in _cluster(replica, "NODES"))
        _cluster(replica, "REPLICATE", primary_id)
        wait_for_replica(primary)
        for node in self.nodes:
            eventually(lambda node=node: b"slave " + primary_id in _cluster(node, "NODES"), 30)
        return replica

    def promote_unheard(self, replica):
        """It takes over, but the news reaches no other node."""
        for node in self.nodes:
            node.client.execute_command("DEBUG", "DROP-CLUSTER-PACKET-FILTER", _EVERY_PACKET)
        _cluster(replica, "FAILOVER", "TAKEOVER")

    def move_slot(self, namespace, source, target, after_each_key):
        """The steps of `redis-cli --cluster reshard`, a key at a time."""
        slot, target_id = key_slot(namespace.encode()), _cluster(target, "MYID")
        _cluster(target, "SETSLOT", slot, "IMPORTING", _cluster(source, "MYID"))
        _cluster(source, "SETSLOT", slot, "MIGRATING", target_id)
        while keys := _cluster(source, "GETKEYSINSLOT", slot, 1):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 10_000)
            after_each_key()
        for node in dict.fromkeys([target, source, *self.nodes]):
            _cluster(node, "SETSLOT", slot, "NODE", target_id)


def _cluster(node, *words):
    return node.client.execute_command("CLUSTER", *words)
