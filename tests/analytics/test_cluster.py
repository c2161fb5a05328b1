"""On four nodes, where no one server holds every shard and the graph comes from several."""

import os
import secrets
import signal
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest

import harness
from cairngraph import GraphEngine, Permission
from cairngraph_ops.bench.trials.analytics import NMI_MIN, mutual_information
from cairngraph_ops.local.launch import launch_cluster

from .graphs import groups, in_order, load, tangle

ADMIN_KEY = secrets.token_hex(32)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    harness.require_raft()
    env = {"CAIRNGRAPH_ADMIN_KEY": ADMIN_KEY}
    with launch_cluster(tmp_path_factory.mktemp("wide"), nodes=4, env=env) as cluster:
        yield cluster


@pytest.fixture
def engine(wide, tenant):
    with GraphEngine(wide.target, api_key=ADMIN_KEY, tenant=tenant) as engine:
        status = harness.eventually(lambda: (now := engine.cluster_status()).settled and now)
        assert not set.intersection(*(set(shard.replicas) for shard in status.shards))
        yield engine


def test_the_shares_of_several_servers_make_one_graph(engine):
    graph = load(engine, tangle())
    some = list(graph)[::2]

    for nodes in (None, some):
        part = graph.subgraph(nodes or graph)
        found = engine.pagerank(nodes, weight="w", tolerance=1e-8, max_iterations=999)
        expected = nx.pagerank(part, weight="w", tol=1e-12, max_iter=999)
        assert dict(found.scores) == pytest.approx(expected, abs=1e-6)
        strong = engine.connected_components(nodes, strong=True)
        assert groups(strong) == in_order(nx.strongly_connected_components(part))


def test_a_limited_key_gets_the_answer_for_what_it_may_see(wide, engine):
    graph = load(engine, tangle())
    engine.detect_communities()
    shown, linked = list(graph)[:45], list(graph)[10:]
    for label, nodes in (("Shown", shown), ("Linked", linked)):
        engine.query(f"MATCH (n) WHERE elementId(n) IN $ids SET n:{label}", {"ids": nodes})
    engine.add_edges(shown[10:], ["n50"] * 35, "E", {"w": ["not a weight"] * 35})
    engine.add_edges(shown[1:], shown[:-1], "OTHER")
    key = engine.create_key(
        [Permission("node:read", ["Shown"]), Permission("edge:read", ["Linked"], ["E"])]
    )
    seen = nx.MultiDiGraph(graph.subgraph(shown[10:]))
    seen.add_nodes_from(shown)

    with GraphEngine(wide.target, api_key=key.secret) as limited:
        expected = nx.pagerank(seen, weight="w", tol=1e-12, max_iter=999)
        assert dict(limited.pagerank(weight="w").scores) == pytest.approx(expected, abs=1e-6)
        communities = limited.detect_communities()
        assert (set(communities.membership), communities.cached) == (set(shown), False)
        assert limited.pagerank(edge_type="OTHER").edge_count == 0


def test_communities_are_the_planted_blocks(engine):
    """A hundred blocks as in the benchmark, of 30 nodes each where it has 1,000."""
    chance, blocks = np.random.default_rng(1), np.arange(3000) // 30
    sources = chance.integers(0, 3000, 18_000)
    inside = blocks[sources] * 30 + chance.integers(0, 30, len(sources))
    targets = np.where(chance.random(len(sources)) < 0.8, inside, chance.permutation(sources))
    ids = np.char.add("n", np.arange(3000).astype(str))
    engine.add_nodes(ids.tolist())
    engine.add_edges(ids[sources].tolist(), ids[targets].tolist(), "E")

    membership = engine.detect_communities().membership

    assert mutual_information(blocks, np.array([membership[i] for i in ids])) >= NMI_MIN


def test_a_graph_of_many_pages_is_read_whole_though_a_server_dies(engine):
    ids = [f"{number:04}".ljust(600, "-") for number in range(9000)]
    engine.add_nodes(ids)
    engine.add_edges(ids[:-1], ids[1:], "E")
    victim = engine.cluster_status().servers[-1]

    with ThreadPoolExecutor(1) as pool:
        answers = [pool.submit(engine.pagerank, limit=3) for _ in range(4)]
        first = answers[0].result()
        os.kill(victim.pid, signal.SIGKILL)

    assert (first.node_count, first.edge_count) == (9000, 8999)
    assert [answer.result().scores for answer in answers] == [first.scores] * 4
