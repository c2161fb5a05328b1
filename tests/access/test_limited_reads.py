"""A limited key reads exactly what it would if the graph held nothing else."""

import random
from dataclasses import dataclass

import pytest

from cairngraph import GraphEngine, Permission, errors
from harness import cairngraph

STATEMENTS = [
    "MATCH (n) RETURN n.name, labels(n)",
    "MATCH (n) RETURN count(n)",
    "MATCH (n:C) RETURN n.name",
    "MATCH (n:C {rank: 3}) RETURN n.name",
    "MATCH (n) WHERE n.rank > 2 RETURN n.rank, count(*)",
    "MATCH (n) RETURN n.name ORDER BY n.name LIMIT 7",
    "MATCH ()-[r]->() RETURN count(r)",
    "MATCH ()-[r:S]->() RETURN r.name, startNode(r).name, endNode(r).name",
    "MATCH (a)-[r]-(b) RETURN a.name, type(r), b.name",
    "MATCH (a:A)-->()-->(c) RETURN DISTINCT a.name, c.name",
    "MATCH (a:A)-[*1..3]->(b) RETURN a.name, count(DISTINCT b)",
    "MATCH (a:A)-[*]->(b) RETURN DISTINCT a.name, b.name",
    "MATCH (a:A), (b:B), p = shortestPath((a)-[*..6]-(b)) WHERE a <> b RETURN a.name, length(p)",
    "MATCH (n) OPTIONAL MATCH (n)-->(m) RETURN n.name, count(m)",
    "MATCH (n) WHERE NOT (n)--() RETURN n.name",
    "MATCH (n) RETURN n.name, COUNT { (n)<--() }, size([(n)-->(m) | m.name])",
    "UNWIND range(0, 40) AS i MATCH (n) WHERE elementId(n) = 'n' + toString(i) RETURN n.name",
    "UNWIND range(0, 80) AS i MATCH ()-[r]->() WHERE elementId(r) = 'e' + toString(i) RETURN i",
    "CALL db.vector.search(null, [1, 0, 0], 5) YIELD node RETURN node.name",
    "CALL db.vector.search('C', [1, 0, 0], 3) YIELD node MATCH (node)--(m) RETURN m.name",
    "CALL algo.pageRank() YIELD node, score RETURN node.name, score",
    "CALL algo.components({edge_type: 'S'}) YIELD node, component RETURN node.name, component",
    "CALL db.labels()",
    "CALL db.relationshipTypes()",
    "CALL db.propertyKeys()",
]


@dataclass
class Limit:
    permissions: list
    labels: set  # of the nodes that it leaves
    end_labels: set  # of the ends of the edges that it leaves
    edge_types: set


EVERY_LABEL, EVERY_TYPE = {"A", "B", "C", "D"}, {"R", "S", "T"}
LIMITS = {
    "labels": Limit([Permission("*", ["A", "B"])], {"A", "B"}, {"A", "B"}, EVERY_TYPE),
    "types": Limit([Permission("*", (), ["R", "S"])], EVERY_LABEL, EVERY_LABEL, {"R", "S"}),
    "each its own": Limit(
        [
            Permission("node:read", ["A", "B", "D"]),
            Permission("edge:read", ["A", "C"], ["R", "T"]),
            "query:read",
        ],
        {"A", "B", "D"},
        {"A", "C"},
        {"R", "T"},
    ),
}


def fill(engine, limit=None):
    """Write one random graph, or as much of it as `limit` leaves."""
    draw, kept = random.Random(5), {}
    with engine.transaction() as tx:
        for number in range(36):
            labels = draw.sample(sorted(EVERY_LABEL), draw.choice([1, 1, 2]))
            properties = {"name": f"n{number}", "rank": draw.randrange(5), f"of_{labels[0]}": 1}
            embedding = [draw.uniform(-1, 1) for _ in range(3)]
            if not limit or limit.labels & {*labels}:
                tx.add_node(f"n{number}", labels, properties, embedding=embedding)
                kept[f"n{number}"] = {*labels}
        for number in range(72):
            ends, edge_type = [f"n{draw.randrange(36)}" for _ in "st"], draw.choice("RST")
            if not limit or (
                edge_type in limit.edge_types
                and all(kept.get(end, set()) & limit.end_labels for end in ends)
            ):
                properties = {"name": f"e{number}", f"of_{edge_type}": 1}
                tx.add_edge(*ends, edge_type, properties, edge_id=f"e{number}")
    return tx.commit_timestamp


def answers(engine, **when):
    def names(entities):
        return sorted(each.properties["name"] for each in entities if each)

    def walk(node_id):
        try:
            found = engine.traverse(node_id, None, "both", 3, **when)
        except errors.NotFound:
            return None
        return names(found.nodes), names(found.edges)

    lookup = "MATCH (n) WHERE elementId(n) = $id RETURN n.name"
    found = {
        "nodes": names(engine.get_node(f"n{number}", **when) for number in range(12)),
        "lookups": [list(engine.query(lookup, {"id": f"n{n}"}, **when)) for n in range(6)],
        "edges": names(engine.get_edge(f"e{number}", **when) for number in range(24)),
        "walks": [walk(f"n{number}") for number in range(6)],
        "filter": names(engine.query(filters={"rank": {"$gte": 2}}, **when).nodes),
        "filter by label": names(engine.query(filters={"node_type": "C"}, **when).nodes),
        "count": engine.count_nodes(**when),
        "edge counts": [engine.count_edges(each, **when) for each in (None, "R", "T")],
        "search": [hit.node_id for hit in engine.vector_search([1, 0, 0], k=9, **when)],
    }
    assert len(found["search"]) == 9
    if not when:
        words = " ".join(f"n{number}" for number in range(36))
        for label in (None, "C"):  # the scores rest on how many nodes there are
            hits = engine.fulltext_search(words, label, 99)
            found[f"text {label}"] = [(hit.node_id, hit.score) for hit in hits]
    seeds = [node_id for node_id in ("n0", "n1", "n2", "n3") if engine.get_node(node_id, **when)]
    found["guided"] = [
        [hit.path for hit in engine.graph_guided_search(seed, [1, 0, 0], 3, **when)]
        for seed in seeds
    ]
    return found | {text: sorted(map(repr, engine.query(text, **when))) for text in STATEMENTS}


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_every_read_sees_only_what_is_left(limit, admin, holder, connect, admin_key, tenant):
    twin, limited = connect(admin_key, tenant=f"{tenant}-twin"), holder(limit.permissions)
    admin.query("CREATE INDEX FOR (n:C) ON (n.rank)")
    moment = fill(admin)
    fill(twin, limit)
    expected = answers(twin)
    assert expected["edge counts"][0] > 0 and expected != answers(admin)
    assert answers(limited) == expected
    with limited.transaction() as tx:
        assert answers(tx) == expected
    admin.query("MATCH (n) SET n:A:B")  # the past is judged by the labels of the past
    assert answers(limited, as_of=moment).items() <= expected.items()


def test_an_export_holds_only_what_is_left(admin, admin_key, connect, locked, tenant, tmp_path):
    limit = LIMITS["labels"]
    fill(admin)
    fill(connect(admin_key, tenant=f"{tenant}-twin"), limit)

    def export(key, *more):
        files = [tmp_path / f"{kind}{len(more)}.jsonl" for kind in ("nodes", "edges")]
        flags = ["--at", locked.target, "--nodes", files[0], "--edges", files[1], *more]
        cairngraph("export", *flags, env={"CAIRNGRAPH_API_KEY": key})
        return [sorted(file.read_text().splitlines()) for file in files]

    exported = export(admin.create_key(limit.permissions).secret)
    assert all(exported) and exported == export(admin_key, "--tenant", f"{tenant}-twin")


def test_a_search_finds_k_behind_many_that_are_hidden(admin, holder):
    near = [[1, row / 10_000] for row in range(1000)]
    admin.add_nodes(labels=["Note", "Theirs"], embeddings=near)
    admin.add_nodes(labels=["Note", "Mine"], embeddings=[[-1, row] for row in range(6)])
    hits = holder("node:read", labels="Mine").vector_search([1, 0], k=5, label="Note")
    assert [hit.node.labels for hit in hits] == [["Note", "Mine"]] * 5


def test_the_schema_of_hidden_labels_is_hidden(admin, holder):
    admin.add_node("s", ["Secret"], embedding=[1, 2, 3])
    admin.query("CREATE INDEX open FOR (n:Open) ON (n.x)")
    admin.query("CREATE INDEX hidden FOR (n:Secret) ON (n.x)")
    admin.query("CREATE CONSTRAINT one FOR (n:Secret) REQUIRE n.y IS UNIQUE")
    limited = holder("*", labels="Open")
    assert [row["name"] for row in limited.query("CALL db.indexes()")] == ["open"]
    assert not limited.query("CALL db.constraints()")
    explain = "EXPLAIN MATCH (n:Secret {x: 1}) RETURN n"
    assert "hidden" in str(admin.query(explain).plan)
    assert "hidden" not in str(limited.query(explain).plan)
    assert limited.vector_search([1, 0]) == []  # and not a word on the size of the others

    with pytest.raises(errors.NotFound):
        limited.query("DROP INDEX hidden")
    with pytest.raises(errors.PermissionDenied):
        limited.query("CREATE INDEX FOR (n:Secret) ON (n.z)")
    with pytest.raises(errors.AlreadyExists, match=r"^the name 'hidden' is taken$"):
        limited.query("CREATE INDEX hidden FOR (n:Open) ON (n.z)")
    with pytest.raises(errors.PermissionDenied, match="node:read"):
        holder("schema:write").query("CREATE CONSTRAINT FOR (n:Secret) REQUIRE n.z IS UNIQUE")
    assert limited.query("DROP INDEX open").statistics.indexes_removed == 1


def test_a_limit_on_query_binds_cypher_alone(admin, holder):
    admin.query("CREATE (:A {name: 'a'})-[:R]->(:B {name: 'b'})")
    limited = holder(["node:*", "edge:*", Permission("query:*", ["A"])])
    with limited.transaction() as tx:
        assert list(tx.query("MATCH (n) RETURN n.name AS name")) == [{"name": "a"}]
        assert tx.count_nodes() == 2
        with pytest.raises(errors.PermissionDenied):
            tx.query("CREATE (:B)")
    apart = holder([Permission("node:read", ["B"]), Permission("query:read", ["A"])])
    assert not apart.query("MATCH (n) RETURN n")


@pytest.mark.parametrize(
    ("permissions", "missing", "read"),
    [
        ("node:create", "node:read", lambda engine: engine.get_node("a")),
        ("node:create", "node:read", GraphEngine.count_nodes),
        ("node:create", "node:read", lambda engine: engine.vector_search([1, 0])),
        ("query:read", "node:read", lambda engine: engine.query("CALL db.labels()")),
        ("edge:read", "node:read", lambda engine: engine.get_edge("e")),
        ("node:read", "edge:read", lambda engine: engine.traverse("a")),
        ("node:read", "edge:read", GraphEngine.count_edges),
        ("node:read query:*", "edge:read", lambda engine: engine.query("MATCH (a)--(b) RETURN b")),
        ("node:read edge:read", "query:read", lambda engine: engine.query("RETURN 1")),
    ],
)
def test_a_missing_permission_is_named(permissions, missing, read, admin, holder):
    admin.add_node("a")
    with pytest.raises(errors.PermissionDenied, match=f"lacks the permission {missing}"):
        read(holder(permissions))
