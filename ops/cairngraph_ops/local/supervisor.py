"""`cluster up`: a router and nodes as child processes, each restarted when it dies."""

import http.client
import logging
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from cairngraph.errors import FailedPrecondition
from cairngraph_core.rpc.tls import Certificate
from cairngraph_ops.local.certificates import make_cluster_tls
from cairngraph_ops.local.children import describe_exit, start_child, stop_children
from cairngraph_ops.local.layout import Layout, settle_layout
from cairngraph_ops.process import addresses
from cairngraph_ops.process.admin_key import child_environment
from cairngraph_ops.process.directory import Claim, claim_directory

_log = logging.getLogger(__name__)

_TLS_FOLDER: Final = "tls"
_POLL_SECONDS: Final = 0.1
_BACKOFF_MIN_SECONDS: Final = 0.5
_BACKOFF_MAX_SECONDS: Final = 8.0
# A process that lived this long is not in a loop of crashes.
_STEADY_SECONDS: Final = 10
# How long a cluster that can serve waits for its last nodes before it says so.
_STRAGGLER_SECONDS: Final = 10


@dataclass
class _Member:
    """One process of the cluster, through all its restarts."""

    name: str
    address: str
    http_address: str
    arguments: list[str]
    admin_key: str | None = field(default=None, repr=False)
    process: subprocess.Popen[bytes] | None = None
    # Whether it last ended with an error of its own, and not by a signal.
    failed: bool = False
    _started_at: float = 0.0
    _start_after: float = 0.0
    _backoff_seconds: float = _BACKOFF_MIN_SECONDS

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process is None:
            if now >= self._start_after:
                flags = [f"--listen={self.address}", f"--http={self.http_address}"]
                env = child_environment(self.admin_key)
                self.process, self._started_at = (
                    start_child([*self.arguments, *flags], env=env),
                    now,
                )
        elif (status := self.process.poll()) is not None:
            stop_children([self.process])
            self.process, self.failed = None, status > 0
            if now - self._started_at >= _STEADY_SECONDS:
                self._backoff_seconds = _BACKOFF_MIN_SECONDS
            wait = self._backoff_seconds
            _log.warning("%s %s; restarting it in %g s", self.name, describe_exit(status), wait)
            self._start_after = now + wait
            self._backoff_seconds = min(2 * wait, _BACKOFF_MAX_SECONDS)

    def is_ready(self) -> bool:
        host, port = addresses.split(addresses.reachable(self.http_address))
        connection = http.client.HTTPConnection(host, port, timeout=1)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


class _Supervisor:
    def __init__(self, router: _Member, nodes: list[_Member]) -> None:
        self._router = router
        self._nodes = nodes
        self._stopping = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)

    def run(self, claim: Claim, layout: Layout, tls: bool) -> None:
        try:
            if self._wait_until_ready():
                self._announce(claim, layout, tls)
            while self._tend():
                pass
        finally:
            claim.withdraw()
            # The router goes first, so that the calls in it can still finish.
            for members in ([self._router], self._nodes):
                stop_children([member.process for member in members if member.process])

    def _on_signal(self, *_: object) -> None:
        self._stopping = True

    def _tend(self) -> bool:
        """Start what is due and pause. Return False once told to stop."""
        if self._stopping:
            return False
        for member in (*self._nodes, self._router):
            member.keep_running()
        time.sleep(_POLL_SECONDS)
        return True

    def _wait_until_ready(self) -> bool:
        serving_since = None
        while self._tend():
            failed = [node.name for node in self._nodes if node.failed]
            if self._router.failed or 2 * len(failed) >= len(self._nodes):
                names = "the router" if self._router.failed else " and ".join(failed)
                raise FailedPrecondition(f"The cluster cannot start: {names} failed, as above")
            if self._router.is_ready():
                serving_since = serving_since or time.monotonic()
                if time.monotonic() - serving_since > _STRAGGLER_SECONDS or all(
                    node.failed or node.is_ready() for node in self._nodes
                ):
                    return True
        return False

    def _announce(self, claim: Claim, layout: Layout, tls: bool) -> None:
        router = self._router
        for node in self._nodes:
            _log.info("%s is on %s and http://%s", node.name, node.address, node.http_address)
        print(
            f"CairnGraph cluster (nodes: {layout.nodes}, shards: {layout.shards}) ready on "
            f"{addresses.target(router.address, tls=tls)} and "
            + addresses.url(router.http_address, tls=tls),
            flush=True,
        )
        claim.advertise(
            addresses.reachable(router.address), addresses.reachable(router.http_address)
        )


def run_cluster(
    data: Path,
    listen: str,
    http: str,
    nodes: int | None,
    shards: int | None,
    log_level: str,
    log_format: str,
    *,
    admin_key: str | None,
    tls: Certificate | None,
    allow_unauthenticated: bool,
    models: Path | None,
    origins: frozenset[str],
) -> None:
    """Run the cluster in `data` until SIGTERM or SIGINT."""
    with claim_directory(data) as claim, ExitStack() as reservations:

        def reserve(address: str = addresses.ANY_LOOPBACK_PORT) -> str:
            if addresses.is_unix(address):
                return address
            placeholder, bound_address = addresses.bind(address)
            # Linux lets a child listen on a port that we keep bound, and meanwhile gives it to no
            # other socket, so it is still free at a restart. Elsewhere the child could not bind.
            if sys.platform == "linux":
                reservations.enter_context(placeholder)
            else:
                placeholder.close()
            return bound_address

        listen, http = reserve(listen), reserve(http)
        layout = settle_layout(data, nodes, shards)
        peers = {server_id: reserve() for server_id in range(1, layout.nodes + 1)}
        peer_list = ",".join(f"{server_id}={address}" for server_id, address in peers.items())
        if not (data / _TLS_FOLDER).exists():
            make_cluster_tls(data / _TLS_FOLDER)
        shared = [
            f"--log-level={log_level}",
            f"--log-format={log_format}",
            f"--cluster-tls={data / _TLS_FOLDER}",
        ]
        node_command = ["node", f"--peers={peer_list}", f"--shards={layout.shards}", *shared]
        members = [
            _Member(
                f"node {server_id}",
                address,
                reserve(),
                [*node_command, f"--id={server_id}", f"--data={data / f'node-{server_id}'}"],
            )
            for server_id, address in peers.items()
        ]
        router_command = ["router", f"--nodes={','.join(peers.values())}", *shared]
        if tls is not None:
            router_command += [f"--tls-cert={tls.chain}", f"--tls-key={tls.key}"]
        if allow_unauthenticated:
            router_command.append("--allow-unauthenticated")
        if origins:
            router_command.append(f"--http-origins={','.join(sorted(origins))}")
        if models:
            router_command.append(f"--models={models.expanduser().absolute()}")
        router = _Member("router", listen, http, router_command, admin_key)
        _Supervisor(router, members).run(claim, layout, tls is not None)
