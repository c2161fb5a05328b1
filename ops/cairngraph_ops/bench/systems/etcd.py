"""Three etcd members with their default timeouts, and a client that talks to the leader."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Final

from cairngraph_ops.bench.peers import Peer, install_from_conda_forge
from cairngraph_ops.bench.processes import LOOPBACK, BenchError, Daemon, free_ports
from cairngraph_ops.bench.systems.setup import Setup, Site
from cairngraph_ops.bench.workload import Properties

PEER: Final = Peer(
    name="etcd",
    install_server=lambda home: install_from_conda_forge(home, "etcd"),
    server_file="bin/etcd",
    client_packages=("aetcd",),
    client_module="aetcd",
)

_MEMBERS: Final = 3
_REQUEST_MAX_SECONDS: Final = 10
# A write forwarded to a dead leader is never answered, so a quick client gives up on it early.
_FAILOVER_ATTEMPT_SECONDS: Final = 0.1
_FAILOVER_ATTEMPTS_MAX: Final = 600
_CHANNEL_OPTIONS: Final = {"grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": 200}


class Etcd:
    def __init__(self, site: Site, stack: ExitStack) -> None:
        import aetcd

        ports = free_ports(2 * _MEMBERS)
        urls = [f"http://{LOOPBACK}:{port}" for port in ports]
        cluster = ",".join(f"{name}={url}" for name, url in enumerate(urls[_MEMBERS:]))
        self._members: list[Daemon] = []
        for name in range(_MEMBERS):
            client_url, peer_url = urls[name], urls[_MEMBERS + name]
            member = Daemon(
                [
                    PEER.home(site.peers) / PEER.server_file,
                    *("--name", str(name), "--data-dir", site.directory / f"data-{name}"),
                    *("--listen-client-urls", client_url, "--advertise-client-urls", client_url),
                    *("--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url),
                    *("--initial-cluster", cluster),
                ],
                site.directory / f"log-{name}",
            )
            stack.callback(member.kill)
            member.start()
            self._members.append(member)
        self.loop = stack.enter_context(asyncio.Runner())
        self._clients = [
            aetcd.Client(LOOPBACK, port, timeout=_REQUEST_MAX_SECONDS, options=_CHANNEL_OPTIONS)
            for port in ports[:_MEMBERS]
        ]
        stack.callback(lambda: [self.loop.run(client.close()) for client in self._clients])
        self._killed: Daemon | None = None
        self._client = self._clients[self._find_leader()]

    async def write(self, key: str, properties: Properties) -> None:
        record = key.encode(), json.dumps(properties).encode()
        if self._killed is None:
            await self._client.put(*record)
        else:
            await self._put_during_election(*record)

    async def _put_during_election(self, key: bytes, value: bytes) -> None:
        import aetcd

        for _ in range(_FAILOVER_ATTEMPTS_MAX):
            try:
                await asyncio.wait_for(self._client.put(key, value), _FAILOVER_ATTEMPT_SECONDS)
            except TimeoutError:
                continue
            except aetcd.ClientError:
                await asyncio.sleep(_FAILOVER_ATTEMPT_SECONDS / 10)
            else:
                return
        raise BenchError("etcd elected no new leader")

    def count_written(self) -> int:
        return int(self.loop.run(self._client.get_prefix(b"w", keys_only=True)).count)

    def kill_leader(self) -> float:
        leader = self._find_leader()
        self._client = self._clients[(leader + 1) % _MEMBERS]
        self._killed = self._members[leader]
        killed_at = time.perf_counter()
        self._killed.kill()
        return killed_at

    def heal(self) -> None:
        if self._killed is not None:
            self._killed.start()
            self._killed = None
        self._client = self._clients[self._find_leader()]

    def _find_leader(self) -> int:
        """Waits until every member names the same leader."""
        leaders: set[int | None] = set()

        def agreed() -> bool:
            leaders.clear()
            leaders.update(map(self._leader_seen_by, self._clients))
            return len(leaders) == 1 and None not in leaders

        for member in self._members:
            member.wait_until(agreed)
        return leaders.pop() or 0

    def _leader_seen_by(self, client: Any) -> int | None:
        import aetcd

        try:
            leader = self.loop.run(client.status()).leader
        except aetcd.ClientError:
            return None
        return int(leader.name) if leader and leader.name else None


@contextmanager
def _cluster(site: Site) -> Iterator[Etcd]:
    with ExitStack() as stack:
        yield Etcd(site, stack)


CLUSTER: Final = Setup("etcd", _cluster, PEER)
