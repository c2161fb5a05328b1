"""Mutual TLS: a node serves the members of its cluster, and nobody else."""

import stat
from contextlib import ExitStack

import grpc
import pytest
import trustme

import harness
from cairngraph import GraphEngine
from cairngraph.errors import Unauthenticated
from cairngraph_core.rpc.tls import MEMBER_NAME
from cairngraph_ops.local.children import start_child, stop_children
from cairngraph_ops.local.launch import launch_cluster
from cairngraph_ops.process import addresses
from harness.certificates import Issued, issue
from harness.commands import cairngraph, http_get
from harness.waiting import eventually

ADMIN_KEY = "an-admin-key-for-these-tests-only"


@pytest.fixture
def start(tmp_path):
    """Starts a node or a router. Returns its two addresses, and a function that reads its log."""
    harness.require_raft()
    with ExitStack() as stack:

        def reserve():
            placeholder, address = addresses.bind(addresses.ANY_LOOPBACK_PORT)
            stack.enter_context(placeholder)
            return address

        def start(*command):
            listen, http = reserve(), reserve()
            if command[0] == "node":
                command += ("--id=1", f"--peers=1={listen}", f"--data={tmp_path / 'node'}")
            path = tmp_path / f"{addresses.split(listen)[1]}.log"
            with path.open("ab") as log:
                child = start_child([*command, f"--listen={listen}", f"--http={http}"], stderr=log)
            stack.callback(lambda: print(path.read_text()))
            stack.callback(stop_children, [child])
            return listen, http, path.read_text

        yield start


def ping(node, *, trusting=None, showing=None):
    """Return the status of an empty exchange with a node's internal service."""
    if trusting is None:
        channel = grpc.insecure_channel(node)
    else:
        proof = [showing.key.read_bytes(), showing.chain.read_bytes()] if showing else []
        credentials = grpc.ssl_channel_credentials(trusting.ca.read_bytes(), *proof)
        name = ("grpc.ssl_target_name_override", MEMBER_NAME)
        channel = grpc.secure_channel(node, credentials, [name])
    with channel:
        exchange = channel.stream_stream("/cairngraph.internal.v1.NodeService/Exchange")
        try:
            assert list(exchange(iter([b""]), timeout=60)) == [b""]
        except grpc.RpcError as error:
            return error.code()
    return grpc.StatusCode.OK


def test_cluster_up_closes_its_nodes_by_itself(tmp_path, start):
    issued = issue(tmp_path / "public")
    variables = {**issued.variables, "CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with (
        launch_cluster(tmp_path / "data", shards=2, env=variables) as cluster,
        GraphEngine(cluster.target, tls_ca=issued.ca, api_key=ADMIN_KEY) as engine,
    ):
        engine.add_node("ada", ["Person"])
        assert engine.verify_cluster().consistent
        with (
            GraphEngine(cluster.target, tls_ca=issued.ca) as keyless,
            pytest.raises(Unauthenticated),
        ):
            keyless.count_nodes()

        own = Issued(cluster.data / "tls")
        assert stat.S_IMODE(own.folder.stat().st_mode) == 0o700
        assert stat.S_IMODE(own.key.stat().st_mode) == 0o600
        cairngraph("cluster", "make-tls", "--to", tmp_path / "other")
        outsiders = [None, issued, Issued(tmp_path / "other"), issue(tmp_path / "x", MEMBER_NAME)]
        nodes = [server.address for server in engine.cluster_status().servers]
        assert len(nodes) == 3
        for node in nodes:
            assert ping(node, trusting=own, showing=own) is grpc.StatusCode.OK
            assert ping(node) is grpc.StatusCode.UNAVAILABLE
            for outsider in outsiders:
                assert ping(node, trusting=own, showing=outsider) is grpc.StatusCode.UNAVAILABLE

        router, _, _ = start("router", f"--nodes={','.join(nodes)}", f"--cluster-tls={own.folder}")
        with GraphEngine(f"grpc://{router}") as second:
            assert second.count_nodes() == 1
        assert own.key.read_text().splitlines()[1] not in cluster.output()


def test_members_under_a_ca_of_the_operator(tmp_path, start):
    ca = trustme.CA()
    of_node = issue(tmp_path / "of-node", MEMBER_NAME, ca)
    of_router = issue(tmp_path / "of-router", MEMBER_NAME)  # from the wrong CA, at first
    node, node_http, _ = start("node", "--shards=1", f"--cluster-tls={of_node.folder}")
    router, http, log = start("router", f"--nodes={node}", f"--cluster-tls={of_router.folder}")
    _, plain_http, plain_log = start("router", f"--nodes={node}")

    eventually(lambda: http_get(node_http, "/readyz")[0] == 200, ignoring=[OSError])
    for address, read_log in [(http, log), (plain_http, plain_log)]:
        eventually(lambda read_log=read_log: "--cluster-tls, from one CA?" in read_log())
        assert http_get(address, "/readyz")[0] == 503
    # The CA's signature is not enough, in case it also signs for other services.
    sibling = issue(tmp_path / "sibling", "billing.example", ca)
    assert ping(node, trusting=of_node, showing=sibling) is grpc.StatusCode.UNAUTHENTICATED

    issue(of_router.folder, MEMBER_NAME, ca)
    with GraphEngine(f"grpc://{router}") as engine:
        engine.add_node("ada", ["Person"])
        assert engine.count_nodes() == 1

    former = Issued(of_router.folder)
    issue(of_node.folder, MEMBER_NAME)  # the node moves to a new CA
    assert ping(node, trusting=of_node, showing=of_node) is grpc.StatusCode.OK
    assert ping(node, trusting=of_node, showing=former) is grpc.StatusCode.UNAVAILABLE
