"""Graphs for the tests, as NetworkX has them and as we do."""

import random

import networkx as nx


def load(engine, graph, label="N", edge_type="E"):
    """Write a graph, with the `w` of its edges."""
    engine.add_nodes(list(graph), label)
    edges = list(graph.edges(data="w"))
    for start in range(0, len(edges), 20_000):
        sources, targets, weights = map(list, zip(*edges[start : start + 20_000], strict=True))
        engine.add_edges(sources, targets, edge_type, {"w": weights})
    return graph


def tangle(seed=1, nodes=60, edges=170):
    """Return a graph with loops, parallel edges, dead ends and nodes that have no edge."""
    chance, graph = random.Random(seed), nx.MultiDiGraph()
    graph.add_nodes_from(f"n{number}" for number in range(nodes))
    linked = list(graph)[:-3]
    for _ in range(edges):
        graph.add_edge(chance.choice(linked[5:]), chance.choice(linked), w=chance.randint(1, 9))
    graph.add_edges_from([("n7", "n7"), ("n8", "n9"), ("n8", "n9"), ("n9", "n8")], w=2)
    return graph


def cliques(names="abc", size=5):
    """Return a ring of cliques, in which `a0` to `a4` are one."""
    graph = nx.DiGraph()
    for name, following in zip(names, names[1:] + names[0], strict=True):
        members = [f"{name}{number}" for number in range(size)]
        graph.add_edges_from(nx.complete_graph(members).edges, w=1)
        graph.add_edge(members[-1], f"{following}0", w=1)
    return graph


def groups(partition):
    return [group.nodes for group in partition]


def in_order(sets):
    return sorted(map(sorted, sets), key=lambda ids: (-len(ids), ids))
