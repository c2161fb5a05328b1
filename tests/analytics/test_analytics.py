"""The algorithms against outside answers, and what is promised around them."""

import asyncio
import math
import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import networkx as nx
import pytest

from cairngraph import AsyncGraphEngine, GraphEngine, errors
from cairngraph.journey import JourneyEngine, StageSpec
from cairngraph_ops.local.launch import launch_server
from harness import eventually, metric

from .graphs import cliques, groups, in_order, load, tangle

VIEWS = {
    "outbound": lambda graph: graph,
    "inbound": lambda graph: graph.reverse(),
    "both": lambda graph: nx.MultiGraph([*graph.edges(data=True)]),
}


@pytest.fixture
def engine(server, tenant):
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine


def seen(graph, direction):
    view = VIEWS[direction](graph)
    view.add_nodes_from(graph)
    return view


def lightest(graph):
    """Return the graph with only the lightest of any parallel edges."""
    simple = nx.DiGraph() if graph.is_directed() else nx.Graph()
    simple.add_nodes_from(graph)
    simple.add_edges_from(sorted(graph.edges(data=True), key=lambda edge: -edge[2]["w"]))
    return simple


def table(path):
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


@pytest.mark.parametrize("kind", ["directed", "undirected"])
@pytest.mark.parametrize("suite", ["test", "example"])
@pytest.mark.parametrize("algorithm", ["pr", "wcc", "bfs", "sssp"])
def test_graphalytics(engine, test_data, algorithm, suite, kind):
    root = test_data / "graphalytics"
    if suite == "example":
        name = f"example-{kind}"
        stem = root / "graphs" / "example" / name
        answers = stem.with_name(f"{name}-{algorithm.upper()}")
    else:
        name, short = f"test-{algorithm}-{kind}", kind.removesuffix("ected")
        stem = root / "graphs" / algorithm / f"{short}-input"
        answers = stem.with_name(f"{short}-output")
    settings = (root / "parameters" / f"{name}.properties").read_text()
    parameters = dict(re.findall(rf"\.{algorithm}\.([\w-]+) = (\S+)", settings))
    graph = nx.DiGraph() if kind == "directed" else nx.Graph()
    if stem.with_suffix(".e").exists():
        graph.add_nodes_from(node for (node,) in table(stem.with_suffix(".v")))
        graph.add_edges_from((a, b, {"w": float(w)}) for a, b, w in table(stem.with_suffix(".e")))
    else:
        for node, *neighbours in table(stem):
            graph.add_node(node)
            graph.add_edges_from((node, other) for other in neighbours)
    load(engine, graph)
    expected = {node: float(value) for node, value in table(answers)}
    direction = "outbound" if kind == "directed" else "both"

    if algorithm == "wcc":
        parts = [{n for n in expected if expected[n] == label} for label in {*expected.values()}]
        assert groups(engine.connected_components()) == in_order(parts)
    elif algorithm == "pr":
        rounds = int(parameters["num-iterations"])
        found = engine.pagerank(direction=direction, max_iterations=rounds, tolerance=0)
        assert dict(found.scores) == pytest.approx(expected, rel=1e-4)
        assert (found.iterations, found.converged) == (rounds, False)
    else:
        weight = "w" if algorithm == "sssp" else None
        found = engine.shortest_paths(
            parameters["source-vertex"], direction=direction, weight=weight
        )
        reached = {node: distance for node, distance in expected.items() if distance < 2**62}
        assert found.distances == pytest.approx(reached, rel=1e-4)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("direction", VIEWS)
def test_answers_are_those_of_networkx(engine, direction, weight):
    graph = seen(load(engine, tangle()), direction)
    asked = {"direction": direction, "weight": weight}

    for restart in (None, {"n10": 3, "n0": 1}):
        expected = nx.pagerank(graph, 0.7, restart, 1000, 1e-13, weight=weight)
        found = engine.pagerank(damping=0.7, personalization=restart, tolerance=1e-12, **asked)
        assert dict(found.scores) == pytest.approx(expected, abs=1e-9)
        assert found.scores == sorted(found.scores, key=lambda pair: (-pair[1], pair[0]))
        assert found.converged

    expected = nx.betweenness_centrality(lightest(graph), weight=weight)
    assert dict(engine.betweenness_centrality(**asked).scores) == pytest.approx(expected)

    paths = engine.shortest_paths("n10", **asked)
    assert paths.distances == nx.shortest_path_length(graph, "n10", weight=weight)
    assert list(paths.distances.values()) == sorted(paths.distances.values())
    for node, distance in paths.distances.items():
        path = paths.path_to(node)
        assert (path[0], path[-1]) == ("n10", node)
        assert distance == (nx.path_weight(graph, path, "w") if weight else len(path) - 1)
    assert list(engine.shortest_paths("n10", node, **asked).distances) == path
    assert engine.shortest_paths("n10", "n59", **asked).path_to("n59") is None


def test_components_are_those_of_networkx(engine):
    graph = load(engine, tangle(edges=80))

    assert groups(engine.connected_components()) == in_order(nx.weakly_connected_components(graph))
    strong = engine.connected_components(strong=True)
    assert groups(strong) == in_order(nx.strongly_connected_components(graph))
    assert [group.community_id for group in strong] == list(range(len(strong)))


@pytest.mark.parametrize("direction", ["outbound", "both"])
def test_sampled_betweenness_is_near_the_exact_one_and_repeats(engine, direction):
    load(engine, tangle(nodes=400, edges=1400))
    exact = dict(engine.betweenness_centrality(direction=direction).scores)

    one, other, again = (
        engine.betweenness_centrality(direction=direction, samples=300, seed=s) for s in (1, 2, 1)
    )

    assert one.scores == again.scores != other.scores
    assert (one.cached, again.cached) == (False, True)
    assert sum(abs(exact[node] - score) for node, score in one.scores) < 0.25 * sum(exact.values())


@pytest.mark.parametrize("weight", [None, "w"])
def test_communities_are_as_good_as_those_of_networkx(engine, weight):
    graph = seen(load(engine, tangle(nodes=200, edges=500)), "both")

    found = engine.detect_communities(weight=weight)

    assert groups(found) == in_order(groups(found))
    assert found.modularity == pytest.approx(nx.community.modularity(graph, groups(found), weight))
    theirs = nx.community.louvain_communities(graph, weight, seed=1)
    assert found.modularity > nx.community.modularity(graph, theirs, weight) - 0.02
    assert all(nx.is_connected(graph.subgraph(nodes)) for nodes in groups(found))
    assert len(engine.detect_communities(weight=weight, resolution=4)) > len(found)


def test_a_hub_does_not_merge_communities(engine):
    """Blocks of 200 nodes, with four edges in ten going to hubs. One search alone finds 19."""
    size, choose = 4000, random.Random(1)
    ids = [f"n{number}" for number in range(size)]
    hubs = choose.sample(ids, size)
    targets = [
        hubs[int(size ** choose.random()) - 1]
        if choose.random() < 0.4
        else ids[number // 200 * 200 + choose.randrange(200)]
        for number in list(range(size)) * 8
    ]
    engine.add_nodes(ids)
    engine.add_edges(ids * 8, targets, "E")

    assert [len(engine.detect_communities(seed=seed)) for seed in range(2)] == [20, 20]


def test_a_subgraph_is_its_nodes_and_the_edges_between_them(engine):
    graph = load(engine, tangle())
    some = list(graph)[5:35]
    engine.add_nodes([f"other{number}" for number in range(1000)], "Other")
    engine.add_edges(some[:-1], some[1:], "CHAIN")
    engine.add_edge("n10", "other1", "E")
    for node in some:
        engine.update_node(node, {"chosen": True})
    expected = pytest.approx(nx.pagerank(graph.subgraph(some), tol=1e-12, max_iter=999), abs=1e-6)

    assert dict(engine.pagerank([*some, "missing", some[0]], edge_type="E").scores) == expected
    found = engine.pagerank(filters={"node_type": "N", "chosen": True}, edge_type=["E", "NONE"])
    assert dict(found.scores) == expected
    assert (found.node_count, found.edge_count) == (30, graph.subgraph(some).number_of_edges())
    assert engine.pagerank(some, edge_type="E", limit=3).scores == found.scores[:3]
    assert engine.pagerank(filters={"node_type": "Other"}, limit=2).scores == [
        ("other0", pytest.approx(0.001)),
        ("other1", pytest.approx(0.001)),
    ]


def test_the_records_of_journeys_count_only_when_asked_for_and_are_never_written(engine):
    load(engine, cliques())
    journeys = JourneyEngine(engine)
    journeys.define_journey(journey_type="review", stages=[StageSpec(name="done")])
    instance_id = journeys.start(journey_type="review", entity_id="a0").instance_id

    assert engine.pagerank().node_count == 15
    asked = {"node_type": {"$in": ["N", "JourneyInstance"]}}
    found = engine.pagerank(filters=asked, write_property="rank")
    assert (found.node_count, found.nodes_written) == (16, 15)
    assert engine.pagerank([instance_id]).scores == [(instance_id, 1)]


def test_graphs_with_next_to_nothing(engine):
    for nodes in (None, []):
        assert engine.pagerank(nodes).scores == engine.betweenness_centrality(nodes).scores == []
        assert engine.detect_communities(nodes) == engine.connected_components(nodes) == []
        engine.add_node("only" if nodes is None else "späť", "Inference" if nodes == [] else ())
    engine.add_edge("only", "only", "E", {"w": 0})

    assert engine.pagerank(["only"], weight="w").scores == [("only", 1)]
    assert engine.betweenness_centrality().scores == [("only", 0), ("späť", 0)]
    assert groups(engine.detect_communities(weight="w")) == [["only"], ["späť"]]
    assert groups(engine.detect_communities(["späť"])) == [["späť"]]
    assert engine.shortest_paths("only", "only").path_to("only") == ["only"]
    engine.add_edge("only", "späť", "E", {"w": 0})
    assert engine.shortest_paths("only", weight="w").distances == {"only": 0, "späť": 0}


def test_one_shard_and_four_give_the_same_answers_in_whatever_order_the_graph_came(
    engine, tmp_path
):
    graph, shuffled = tangle(nodes=300, edges=900), nx.MultiDiGraph()
    for *_, properties in graph.edges(data=True):
        properties["w"] /= 10
    shuffled.add_nodes_from(random.Random(1).sample(list(graph), len(graph)))
    shuffled.add_edges_from(list(graph.edges(data=True))[::-1])

    def answers(engine):
        return (
            [groups(engine.detect_communities(weight=w, seed=7)) for w in (None, "w")],
            engine.pagerank(weight="w").scores,
            engine.betweenness_centrality(samples=20, seed=7).scores,
            engine.shortest_paths("n10", "n200", direction="both").path_to("n200"),
        )

    load(engine, graph)
    with launch_server(tmp_path, shards=1) as alone, GraphEngine(alone.target) as other:
        load(other, shuffled)
        assert answers(other) == answers(engine)


def test_inferences_join_communities_without_having_them_computed_again(engine):
    load(engine, cliques())
    first = engine.detect_communities()
    engine.add_nodes(["why", "because", "stray"], "Inference")
    engine.add_edges(["why"] * 3 + ["because"], ["a1", "c1", "c2", "why"], "DERIVED_FROM")
    engine.update_node("a1", {"read": True})

    second = engine.detect_communities()

    a, b, c = groups(first)
    assert (a, first.cached) == (["a0", "a1", "a2", "a3", "a4"], False)
    assert (groups(second), second.cached) == ([["because", *c, "why"], a, b, ["stray"]], True)

    engine.add_edges([x for x in a for _ in b] * 2, b * 10, "E")
    third = engine.detect_communities()
    assert (third.membership["a0"], third.cached) == (third.membership["b4"], False)
    assert groups(engine.detect_communities(as_of=first.timestamp)) == groups(first)


def test_an_answer_is_of_one_moment(engine):
    """A writer keeps moving the only edge from shard to shard."""
    ring = [f"n{number}" for number in range(40)]
    engine.add_nodes(ring)
    edge = engine.add_edge(ring[0], ring[1], "E")

    def move():
        nonlocal edge
        for source, target in pairwise(ring):
            with engine.transaction() as tx:
                tx.delete_edge(edge.edge_id)
                edge = tx.add_edge(source, target, "E")

    with ThreadPoolExecutor() as pool:
        moving, counts = pool.submit(move), set()
        while not counts or not moving.done():
            counts.add(len(engine.connected_components()))
        moving.result()
    assert counts == {39}


def test_answers_are_written_back_and_long_ones_come_in_parts(engine):
    ids = [f"{number:04}".ljust(1000, "-") for number in range(1200)]
    engine.add_nodes(ids, "N", {"kept": list(range(1200))})
    engine.add_edges(ids[:599], ids[1:600], "E")

    found = engine.connected_components(write_property="part", agent_metadata={"agent_id": "a"})

    assert groups(found) == [ids[:600], *([i] for i in ids[600:])]
    assert found.nodes_written == 1200
    last = engine.get_node(ids[-1])
    assert (last.properties, last.agent_metadata) == (
        {"kept": 1199, "part": 600},
        {"agent_id": "a"},
    )
    assert type(last.properties["part"]) is int
    assert engine.connected_components(write_property="part").nodes_written == 0
    assert engine.shortest_paths(ids[0]).path_to(ids[599]) == ids[:600]
    best = engine.pagerank(limit=2, write_property="rank")
    stored = engine.query("MATCH (n) WHERE n.rank > 0 RETURN elementId(n) AS id, n.rank AS rank")
    assert {row["id"]: row["rank"] for row in stored} == dict(best.scores)


def test_a_transaction_sees_its_snapshot_and_conflicts_if_that_changes(engine):
    load(engine, cliques())
    with pytest.raises(errors.Conflict), engine.transaction() as tx:
        engine.add_edge("a0", "c2", "E")
        assert tx.pagerank().edge_count == 33
        with pytest.raises(errors.InvalidArgument, match="many transactions"):
            tx.pagerank(write_property="rank")
        tx.add_node("verdict")
        with pytest.raises(errors.FailedPrecondition, match="written already"):
            tx.pagerank()


def test_procedures_answer_as_the_calls_do(engine):
    load(engine, tangle())

    def pairs(call, column):
        rows = engine.query(f"CALL {call} YIELD node, {column} RETURN elementId(node), {column}")
        return [tuple(row.values()) for row in rows]

    options = "{weight: 'w', direction: 'both', label: 'N', edge_type: ['E'], limit: 5}"
    asked = {"weight": "w", "direction": "both", "limit": 5}
    assert pairs(f"algo.pageRank({options})", "score") == engine.pagerank(**asked).scores
    engine.update_node("n10", {"size": 3})
    assert pairs("algo.pageRank({filters: {size: {`$gt`: 2}}})", "score") == [("n10", 1)]
    assert pairs("algo.betweenness()", "score") == engine.betweenness_centrality().scores
    assert (
        dict(pairs("algo.communities({seed: 3})", "community"))
        == engine.detect_communities(seed=3).membership
    )
    assert (
        dict(pairs("algo.components({strong: true})", "component"))
        == engine.connected_components(strong=True).membership
    )
    rows = engine.query(
        """MATCH (a), (b) WHERE elementId(a) = 'n10' AND elementId(b) = 'n20'
        CALL algo.shortestPaths(a, {target: b, direction: 'both'}) YIELD node, previous
        RETURN elementId(node) AS id, elementId(previous) AS previous"""
    )
    path = engine.shortest_paths("n10", "n20", direction="both").path_to("n20")
    assert [(row["previous"], row["id"]) for row in rows] == list(pairwise([None, *path]))

    engine.query(
        """MATCH (n) WHERE elementId(n) = 'n10'
        CALL algo.pageRank({personalization: n}) YIELD node, score SET node.rank = score"""
    )
    best, score = engine.pagerank(personalization="n10").scores[0]
    assert engine.get_node(best).properties["rank"] == score
    assert len(engine.query("CALL algo.pageRank")) == 60
    for options, complaint in {
        "{dampng: 0.5}": "no option `dampng`",
        "{damping: 'high'}": "`damping` takes a number",
        "{damping: 1}": "damping is from 0",
        "{limit: -1}": "`limit` takes an integer",
        "{direction: []}": "`direction` must be",
        "{nodes: [1]}": "`nodes` takes a node",
    }.items():
        with pytest.raises(errors.InvalidArgument, match=complaint):
            engine.query(f"CALL algo.pageRank({options})")


def test_bad_input_is_refused_by_name(engine):
    load(engine, cliques())
    for call, field, value in [
        (engine.pagerank, "damping", 1),
        (engine.pagerank, "damping", math.nan),
        (engine.pagerank, "damping", "0.5"),
        (engine.pagerank, "tolerance", -1),
        (engine.pagerank, "max_iterations", 10**6),
        (engine.pagerank, "personalization", {"a0": 0}),
        (engine.pagerank, "personalization", []),
        (engine.pagerank, "direction", "up"),
        (engine.pagerank, "nodes", [1]),
        (engine.pagerank, "write_property", "x" * 300),
        (engine.detect_communities, "resolution", 0),
        (engine.betweenness_centrality, "samples", 0),
    ]:
        with pytest.raises(errors.InvalidArgument) as refused:
            call(**{field: value})
        assert refused.value.field == field
    with pytest.raises(errors.NotFound, match="'b0', which is not in the subgraph"):
        engine.pagerank(["a0"], personalization=["b0"])
    with pytest.raises(errors.NotFound, match="target_id"):
        engine.shortest_paths("a0", "nowhere")
    edge = engine.add_edge("a1", "b2", "E")
    for weight in ("heavy", -1, math.inf, True, 0):
        engine.update_edge(edge.edge_id, {"w": weight})
        with pytest.raises(errors.FailedPrecondition, match="'w' of an edge from 'a1' to 'b2'"):
            engine.betweenness_centrality(weight="w")
    for weight in (2**60, 1.7e308, None):
        engine.update_edge(edge.edge_id, {"w": weight})
        assert sum(dict(engine.pagerank(weight="w").scores).values()) == pytest.approx(1)


def test_long_work_stalls_nobody_and_ends_with_its_call(server, engine, tenant):
    """Exact betweenness would take minutes here, and on a graph a little larger it is refused."""
    ids = [f"n{number}" for number in range(25_000)]
    engine.add_nodes(ids)
    engine.add_edges(ids, ids[1:] + ids[:1], "E")

    def running():
        return metric(server, "cairngraph_analytics_running")

    async def abandon():
        async with AsyncGraphEngine(server.target, tenant=tenant) as other:
            work = asyncio.create_task(
                other.betweenness_centrality(direction="both", weight="w", timeout_seconds=600)
            )
            await asyncio.to_thread(eventually, lambda: running() == 1)
            await other.add_node("meanwhile")
            assert len(await other.connected_components(ids[:10])) == 1
            assert not work.done()
            work.cancel()
            await asyncio.to_thread(eventually, lambda: running() == 0)

    asyncio.run(abandon())
    with pytest.raises(errors.DeadlineExceeded):
        engine.betweenness_centrality(direction="both", timeout_seconds=0.5)
    eventually(lambda: running() == 0)
    engine.add_nodes([f"m{number}" for number in range(10_000)])
    with pytest.raises(errors.ResourceExhausted, match="give `samples`"):
        engine.betweenness_centrality()
