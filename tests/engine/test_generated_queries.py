"""Neither the optimiser nor the way that the graph is spread changes an answer."""

import math
import os
from contextlib import ExitStack

import pytest

from cairngraph import Edge, GraphEngine, Node, errors
from engine import generator

QUERIES = int(os.environ.get("CAIRNGRAPH_TEST_QUERIES", "160"))


def plain(value, *, loosely):
    """Spell a value so that equal answers are equal. `loosely` takes 1.0 for 1."""
    if isinstance(value, Node):
        return f"({value.node_id} {sorted(value.labels)} {plain(value.properties, loosely=False)})"
    if isinstance(value, Edge):
        content = plain(value.properties, loosely=False)
        return f"[{value.edge_id} {value.source_id} {value.target_id} {content}]"
    if isinstance(value, dict):
        if "bag" in value:
            return str(sorted(plain(item, loosely=loosely) for item in value["bag"]))
        return str({key: plain(value[key], loosely=loosely) for key in sorted(value)})
    if isinstance(value, list):
        return str([plain(item, loosely=loosely) for item in value])
    if loosely and type(value) is float and math.isfinite(value):
        return repr(int(value) if abs(value) >= 2**53 else round(value, 9) + 0.0)
    return repr(float(value) if loosely and type(value) is int and abs(value) < 2**53 else value)


def answer(engine, query, **options):
    try:
        rows = engine.query(query.text, generator.PARAMETERS, **options)
    except errors.InvalidArgument as error:
        assert error.query.at_runtime and error.query.line == 1, f"{error}\n{query.text}"
        return "fails"
    spelled = [plain(list(row.values()), loosely=query.merges_values) for row in rows]
    return spelled if query.is_ordered else sorted(spelled)


@pytest.fixture(scope="module")
def graphs(one_shard, four_shards, spread):
    """The same graph in each deployment, with a time at which it was different."""
    with ExitStack() as stack:
        found = []
        for deployment in (one_shard, four_shards, spread):
            engine = stack.enter_context(GraphEngine(deployment.target, tenant="generated"))
            before = generator.build(engine, 1)
            engine.query("CREATE INDEX FOR (n:A) ON (n.m)")
            engine.query("CREATE INDEX FOR (n:B) ON (n.i)")
            engine.query("MATCH (a)-[r]->() RETURN a.i, a.f, a.s, a.m, r.i, r.f, r.s, r.m")
            generator.churn(engine, 2)
            found.append((engine, before))
        yield found


def test_no_server_of_the_cluster_holds_every_shard(graphs):
    engine, _ = graphs[-1]
    assert not set.intersection(*(set(shard.replicas) for shard in engine.cluster_status().shards))


def test_generated_queries_have_one_answer(graphs):
    (reference, reference_before), *_ = graphs
    with_rows = pushed = 0
    for seed in range(QUERIES):
        query, is_past = generator.Query(seed), seed % 3 == 0
        as_of = reference_before if is_past else None
        expected = answer(reference, query, as_of=as_of, optimize=False)
        with_rows += expected not in ("fails", [])
        pushed += any(
            step.name == "Pushed" for step in reference.query(f"EXPLAIN {query.text}").plan
        )
        for place, (engine, before) in enumerate(graphs):
            as_of = before if is_past else None
            assert answer(engine, query, as_of=as_of) == expected, (seed, place, query.text)
        if seed % 8 == 0:
            assert answer(engine, query, as_of=as_of, optimize=False) == expected, query.text
    assert with_rows > QUERIES * 0.5 and pushed > QUERIES * 0.9


def test_a_transaction_sees_its_own_writes_with_the_optimiser_on(graphs):
    engine, _ = graphs[1]
    tx = engine.transaction()
    tx.query("MATCH (n:A) SET n.i = coalesce(n.i, 0) + 1 CREATE (n)-[:R {i: 1}]->(:B {i: 1})")
    for query in map(generator.Query, range(20)):
        assert answer(tx, query) == answer(tx, query, optimize=False), query.text
    assert tx.query("MATCH (n:A) WHERE n.i IS NULL RETURN count(*) AS c") == [{"c": 0}]
    assert engine.query("MATCH (n:A) WHERE n.i IS NULL RETURN count(*) AS c") != [{"c": 0}]
    tx.rollback()
