"""Variable-length and shortest paths, against every trail of small random graphs."""

import random
from collections import Counter

import pytest

from cypher.asking import column, table, value

NODES = "abcdefg"
ARROWS = {"out": "-[{}]->", "in": "<-[{}]-", "both": "-[{}]-"}


@pytest.fixture(params=range(3))
def edges(request, graph):
    """Source, target and weight by id, with loops and parallel edges as they come."""
    draw = random.Random(request.param)
    made = {f"e{i}": (draw.choice(NODES), draw.choice(NODES), draw.randrange(4)) for i in range(9)}
    sources, targets, weights = zip(*made.values(), strict=True)
    graph.add_nodes(list(NODES), "N", {"k": list(NODES), "least": [i % 3 for i in range(7)]})
    graph.add_edges(sources, targets, "R", {"w": weights}, list(made))
    return made


def trails(edges, direction):
    """Yield the start, the edges and the end of each."""

    def extend(start, trail, node):
        yield start, trail, node
        for name, (source, target, _) in edges.items():
            ways = {"out": {(source, target)}, "in": {(target, source)}}
            for near, far in ways.get(direction, ways["out"] | ways["in"]):
                if near == node and name not in trail:
                    yield from extend(start, (*trail, name), far)

    for start in NODES:
        yield from extend(start, (), start)


def paths(graph, match):
    rows = table(graph, f"{match} RETURN a.k, [r IN relationships(p) | elementId(r)], b.k")
    return Counter((start, tuple(names), end) for start, names, end in rows)


def shortest(candidates):
    least = {}
    for start, trail, end in candidates:
        least[start, end] = min(len(trail), least.get((start, end), len(trail)))
    return Counter(each for each in candidates if len(each[1]) == least[each[0], each[2]])


@pytest.mark.parametrize("direction", ARROWS)
def test_variable_length(graph, edges, direction):
    every, arrow = list(trails(edges, direction)), ARROWS[direction]
    for hops, lengths in {
        "*": range(1, 99),
        "*0..1": (0, 1),
        "*..2": (1, 2),
        "*2..3": (2, 3),
        "*..3": (1, 2, 3),
    }.items():
        pattern = f"(a){arrow.format(hops)}(b)"
        expected = Counter(each for each in every if len(each[1]) in lengths)
        assert paths(graph, f"MATCH p = {pattern}") == expected
        ends = sorted({(start, end) for start, _, end in expected})
        assert sorted(table(graph, f"MATCH {pattern} RETURN DISTINCT a.k, b.k")) == ends
        assert sorted(table(graph, f"MATCH (a), (b) WHERE {pattern} RETURN a.k, b.k")) == ends

    heavy = Counter(
        (start, trail, end)
        for start, trail, end in every
        if trail and all(edges[name][2] >= NODES.index(start) % 3 for name in trail)
    )
    assert paths(graph, f"MATCH p = (a){arrow.format('r* WHERE r.w >= a.least')}(b)") == heavy


@pytest.mark.parametrize("direction", ARROWS)
def test_shortest_paths(graph, edges, direction):
    every = [each for each in trails(edges, direction) if each[0] != each[2]]
    for hops, condition, holds in [
        ("*", "true", lambda trail: True),
        ("*..2", "true", lambda trail: len(trail) <= 2),
        ("*", "all(r IN relationships(p) WHERE r.w > 0)", lambda t: all(edges[e][2] for e in t)),
        ("*..4", "length(p) > 2", lambda trail: 2 < len(trail) <= 4),
    ]:
        expected = shortest([each for each in every if holds(each[1])])
        rest = f"((a){ARROWS[direction].format(hops)}(b)) WHERE {condition}"
        assert paths(graph, f"MATCH p = allShortestPaths{rest}") == expected
        one_each = paths(graph, f"MATCH p = shortestPath{rest}")
        assert one_each <= expected
        pairs = Counter((start, end) for start, _, end in one_each.elements())
        assert pairs == Counter({(start, end) for start, _, end in expected})


def test_a_dense_graph_is_not_searched_trail_by_trail(graph):
    graph.query("UNWIND range(1, 30) AS i CREATE (:N {i: i})")
    graph.query("MATCH (a:N), (b:N) WHERE a <> b CREATE (a)-[:R]->(b)")
    graph.query("CREATE (:N {i: 0})")
    assert value(graph, "MATCH (:N {i: 1})-[*]->(b) RETURN count(DISTINCT b)") == 30
    assert value(graph, "MATCH (a:N) WHERE NOT (a)-[*]->(:N {i: 1}) RETURN a.i") == 0
    assert value(graph, "MATCH (a:N) WHERE (a)-[*5..]->() RETURN count(a)") == 30
    assert len(column(graph, "MATCH p = (:N {i: 1})-[*]->() RETURN length(p) LIMIT 50")) == 50


def test_a_path_longer_than_the_stack(graph):
    ids = [f"n{i}" for i in range(1501)]
    graph.add_nodes(ids, "N", {"i": range(1501)})
    graph.add_edges(ids[:-1], ids[1:], "NEXT")
    ends = "MATCH (a:N {i: 0}), (b:N {i: 1500})"
    assert value(graph, f"{ends} RETURN length(shortestPath((a)-[*]->(b)))") == 1500
    assert value(graph, f"{ends} MATCH p = (a)-[*]->(b) RETURN nodes(p)[-2].i") == 1499
