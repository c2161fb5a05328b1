"""Kelvin Lawrence's air-routes graph, imported by the command, on `serve` and on a cluster.

The figures are those of the data set's README. The walks are computed here from its CSV files.
"""

import csv
from collections import defaultdict
from statistics import mean

import pytest

from cairngraph import GraphEngine
from harness import cairngraph


@pytest.fixture(scope="module")
def files(test_data):
    return {
        kind: test_data / f"air-routes/air-routes-latest-{kind}.csv" for kind in ("nodes", "edges")
    }


@pytest.fixture(scope="module")
def rows(files):
    rows = {}
    for kind, path in files.items():
        with path.open(encoding="utf-8", newline="") as file:
            rows[kind] = list(csv.DictReader(file))
    return rows


@pytest.fixture(scope="module")
def graph(deployment, files):
    sources = [f"--{kind}={path}" for kind, path in files.items()]
    cairngraph("import", "--at", deployment.target, *sources)
    with GraphEngine(deployment.target) as engine:
        yield engine


def airport(graph, code):
    (node,) = graph.query(filters={"node_type": "airport", "code": code}).nodes
    return node.node_id


def test_counts(graph):
    assert graph.count_nodes() == 3_749
    assert graph.count_edges() == 57_645
    assert graph.count_edges("route") == 50_637


def test_frankfurt_has_620_routes(graph):
    assert len(graph.traverse(airport(graph, "FRA"), "route", "both").edges) == 620


def test_every_node_has_the_values_of_its_row(graph, rows):
    parsers = {"string": str, "int": int, "double": float}
    expected = {}
    for row in rows["nodes"]:
        cells = [(*title.split(":"), cell) for title, cell in row.items() if ":" in title and cell]
        properties = {name: parsers[kind](cell) for name, kind, cell in cells}
        expected[row["~id"]] = ([row["~label"]], properties)
    nodes = graph.query(filters={}).nodes
    assert {node.node_id: (node.labels, node.properties) for node in nodes} == expected


def test_every_edge_has_the_values_of_its_row(graph, rows):
    edges = graph.traverse(airport(graph, "FRA"), direction="both", max_hops=12).edges
    assert {
        edge.edge_id: (edge.source_id, edge.target_id, edge.edge_type, edge.properties.get("dist"))
        for edge in edges
    } == {
        row["~id"]: (row["~from"], row["~to"], row["~label"], int(row["dist:int"] or 0) or None)
        for row in rows["edges"]
    }
    distances = [edge.properties["dist"] for edge in edges if edge.edge_type == "route"]
    assert (max(distances), round(mean(distances), 3)) == (9_526, 1_212.918)


@pytest.mark.parametrize("direction", ["outbound", "inbound", "both"])
@pytest.mark.parametrize("code", ["FRA", "AUS", "LYR"])
def test_two_hops(graph, rows, code, direction):
    steps = defaultdict(list)
    for row in rows["edges"]:
        if row["~label"] == "route" and direction != "inbound":
            steps[row["~from"]].append((row["~id"], row["~to"]))
        if row["~label"] == "route" and direction != "outbound":
            steps[row["~to"]].append((row["~id"], row["~from"]))
    start = airport(graph, code)
    taken = steps[start] + [step for _, stop in steps[start] for step in steps[stop]]

    walk = graph.traverse(start, "route", direction, max_hops=2)
    assert sorted(walk.node_ids) == sorted({stop for _, stop in taken} - {start})
    assert sorted(edge.edge_id for edge in walk.edges) == sorted({edge for edge, _ in taken})
