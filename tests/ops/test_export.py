"""`cairngraph export` against real servers. test_export_formats.py has the formats' details."""

import math
import threading
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from cairngraph import GraphEngine, Vector
from cairngraph.temporal import Duration, LocalDateTime
from graph_files.commands import run
from graph_files.reading import Reader
from graph_files.values import exactly

VALUES = {
    "text": '=1+1;"two"\r\nlines\0',
    "code": "007",
    "empty": "",
    "large": 2**63 - 1,
    "odd": [math.nan, -math.inf, -0.0, 1e-300],
    "bytes": b"\xfb\xff",
    "map": {"list": [1, 1.0, None, {"$date": "no"}], "day": date(2024, 2, 29), "none": {}},
    "vector": Vector([0.1, -2]),
    "day": date(1, 1, 1),
    "time": time(23, 59, 59, tzinfo=UTC),
    "local": LocalDateTime(-1, 1),
    "zoned": datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    "wait": timedelta(days=-1, seconds=1.5),
    "lease": Duration(14, 0, 0, 0),
    "node_id": "a property",
}


def contents(target, tenant):
    with GraphEngine(target, tenant=tenant) as engine:
        nodes = engine.query(filters={}).nodes
        edges = [edge for node in nodes for edge in engine.traverse(node.node_id).edges]
    return exactly(
        [
            {node.node_id: (node.labels, node.properties) for node in nodes},
            {e.edge_id: (e.source_id, e.target_id, e.edge_type, e.properties) for e in edges},
        ]
    )


@pytest.fixture(scope="module")
def original(deployment):
    with GraphEngine(deployment.target, tenant="original") as engine:
        engine.add_node("=a", ["Site", "A;B"], VALUES, embedding=[0.1, 0.2])
        engine.add_node("NA", [], {"code": 7, "embedding": [0.1, 2]})
        engine.add_node(" ")
        engine.add_edge("=a", "NA", "-ROAD", VALUES)
        engine.add_edge("=a", "NA", "-ROAD", {"embedding": "text"})
        engine.add_edge(" ", " ", "`LOOP`")
    return contents(deployment.target, "original")


@pytest.mark.parametrize(
    ("suffix", "header"),
    [
        ("csv", "plain"),
        ("csv.gz", "neo4j"),
        ("tsv", "gremlin"),
        ("jsonl.gz", "plain"),
        ("parquet", "plain"),
    ],
)
def test_export_then_import_gives_the_same_graph(
    deployment, original, tenant, tmp_path, suffix, header
):
    files = [f"--{kind}={tmp_path}/{kind}.{suffix}" for kind in ("nodes", "edges")]
    at = f"--at={deployment.target}"
    said = run("export", at, "--tenant=original", f"--header={header}", *files).stdout
    assert "Exported 3 nodes and 3 edges" in said
    run("import", at, f"--tenant={tenant}", *files)
    assert contents(deployment.target, tenant) == original


@pytest.fixture
def graph(server, tenant):
    with GraphEngine(server.target, tenant=tenant) as engine:
        yield engine


@pytest.fixture
def export(server, tenant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["export", f"--at={server.target}", f"--tenant={tenant}"]
    return lambda *flags, **expected: run(*command, *flags, **expected)


def test_both_files_show_one_moment_while_writes_go_on(graph, export, tmp_path):
    graph.add_nodes([f"n{i}" for i in range(3_000)], properties={"text": ["x" * 1_000] * 3_000})
    is_done = threading.Event()

    def write():
        step = 0
        while not is_done.is_set():
            with graph.transaction() as tx:
                node = tx.add_node(properties={f"p{(step := step + 1) % 500}": step})
                tx.add_edge("n0", node.node_id, "MADE")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        as_of = int(export("--nodes=n.csv", "--edges=e.csv").stdout.split()[-1])
    finally:
        is_done.set()
        writer.join()
    nodes, edges = Reader(tmp_path / "n.csv")(), Reader(tmp_path / "e.csv")(edges=True)
    assert len(nodes) == 3_000 + len(edges) == graph.count_nodes(as_of=as_of) < graph.count_nodes()


def test_the_past_and_a_choice_of_properties(graph, export, tmp_path):
    first = graph.add_node("a", properties={"x": 1, "secret": 2})
    graph.delete_node("a")
    export("--nodes=out/n.csv", f"--as-of={first.timestamp}", "--rename=x=y", "--ignore=secret")
    assert (tmp_path / "out/n.csv").read_text() == "node_id,labels,y:int\na,,1\n"


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_empty_graph(export, tmp_path, suffix):
    export(f"--edges=e.{suffix}")
    assert Reader(tmp_path / f"e.{suffix}")(edges=True) == []


def test_a_file_is_replaced_only_if_asked_and_only_by_a_whole_export(graph, export, tmp_path):
    graph.add_node("a")
    graph.add_edge("a", "a", "LOOP", {"x": 1, "y": 2})
    (tmp_path / "n.csv").write_text("old")
    assert "--overwrite" in export("--nodes=n.csv", status=1).stderr
    failed = export("--nodes=n.csv", "--edges=e.jsonl", "--overwrite", "--rename=x=y", status=1)
    assert "two properties" in failed.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"n.csv": "old"}
    export("--nodes=n.csv", "--overwrite")
    assert (tmp_path / "n.csv").read_text() == "node_id,labels\na,\n"


def test_mistakes_in_the_command(export, tmp_path):
    assert "must end in .csv" in export("--nodes=n.xlsx", status=1).stderr
    assert "a file each" in export("--nodes=a.csv", "--edges=./a.csv", status=2).stderr
    assert "--as-of" in export("--nodes=n.csv", "--as-of=1700000000", status=2).stderr
    assert "not a CairnGraph" in run("export", "--at=typo", "--nodes=n.csv", status=1).stderr
    assert not list(tmp_path.iterdir())
