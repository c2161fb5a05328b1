"""What is sent to the servers, and answers that are too large for one chunk or one page."""

from collections import Counter

import pytest

from cairngraph import GraphEngine, errors

NODES = 17_000  # more than a chunk
SPOKES = 4  # edges from the hub to each, which makes more than a hub's chunk


def router_steps(engine, statement):
    """Return the names of the steps that come after the one that is pushed down."""
    names = [step.name for step in engine.query(f"EXPLAIN {statement}").plan]
    return names[: names.index("Pushed")][::-1]


@pytest.fixture
def engine(four_shards, tenant):
    with GraphEngine(four_shards.target, tenant=tenant) as engine:
        yield engine


@pytest.fixture(scope="module")
def wheel(four_shards):
    """A hub with several edges to each of many nodes."""
    ids = [f"n{number}" for number in range(NODES)]
    with GraphEngine(four_shards.target, tenant="wheel") as engine:
        engine.add_node("hub", ["Hub"])
        engine.add_nodes(ids, "N", {"n": range(NODES), "text": [i * 20 for i in ids]})
        for _ in range(SPOKES):
            engine.add_edges(["hub"] * NODES, ids, "E")
        yield engine


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("MATCH (a:A {k: $k})-[r]->(b)--(c) WHERE r.w * 2 > c.w RETURN c.name", []),
        ("MATCH (a)-[r]->(b) RETURN b.k, count(DISTINCT a), avg(r.w)", ["Project"]),
        ("MATCH (a) WITH a ORDER BY a.k LIMIT 3 RETURN a.k", ["Sort", "Slice", "Project"]),
        ("MATCH (a)-->(b) WHERE b.name =~ 'x.*' RETURN a.name", ["Filter", "Project"]),
        (
            "CALL db.vector.search('A', $v, 5) YIELD node OPTIONAL MATCH (node)-->(b) RETURN b",
            [],
        ),
    ],
)
def test_the_router_keeps_only_what_servers_cannot_do(engine, statement, left):
    assert router_steps(engine, statement) == [*left, "Produce"]


def test_a_profile_counts_the_rows_that_servers_saw(wheel):
    result = wheel.query("PROFILE MATCH (a:N) WHERE a.n < 5 MATCH (a)<--(b) RETURN count(b) AS c")
    rows = {step.name: step.rows for step in result.plan}
    assert result == [{"c": 5 * SPOKES}]
    assert (rows["NodeScan"], rows["Expand"], rows["Aggregate"]) == (NODES, 5 * SPOKES, 1)


def test_no_row_is_lost_or_repeated_between_pages(wheel):
    rows = wheel.query("MATCH (a:N) RETURN a.n AS n, a.text AS text")
    assert sorted(row["n"] for row in rows) == list(range(NODES))
    assert all(row["text"] == f"n{row['n']}" * 20 for row in rows)
    spokes = wheel.query(
        "MATCH (:Hub)-[r]->(a) RETURN a.text AS text, count(DISTINCT elementId(r)) AS spokes"
    )
    assert Counter(row["spokes"] for row in spokes) == {SPOKES: NODES}


def test_the_top_of_many_chunks_and_a_limit_on_very_many_rows(wheel):
    top = wheel.query("MATCH (a:N) RETURN a.n AS n ORDER BY a.n % 1000 DESC, n SKIP 1 LIMIT 2")
    assert top == [{"n": 1999}, {"n": 2999}]
    assert len(wheel.query("MATCH (a:N)<--(:Hub)-->(b) RETURN a, b LIMIT 7")) == 7


def test_a_runaway_on_the_servers_ends_at_its_deadline_and_holds_nobody_up(wheel):
    with pytest.raises(errors.DeadlineExceeded):
        wheel.query("MATCH (a)--()--()--()--(b) RETURN count(*)", timeout_seconds=0.3)
    assert wheel.query("MATCH (a:Hub) RETURN count(a) AS c") == [{"c": 1}]


def test_a_statement_that_writes_can_take_a_few_of_more_nodes_than_fit_in_memory(wheel):
    with wheel.transaction() as tx:
        statement = "MATCH (a:N) WITH a LIMIT 10 SET a.seen = true RETURN elementId(a)"
        first = tx.query(statement, memory_limit_bytes=4 * 2**20)
        assert len(first) == 10
        tx.rollback()
    assert wheel.query(statement) == first


@pytest.mark.parametrize("deployment_name", ["four_shards", "spread"])
def test_large_values_come_a_few_at_a_time(request, deployment_name, tenant):
    with GraphEngine(request.getfixturevalue(deployment_name).target, tenant=tenant) as engine:
        engine.add_nodes(list("abc"), "Big", {"text": [letter * 500_000 for letter in "abc"]})
        small = engine.add_nodes(labels="Small", properties={"n": range(31)})
        engine.add_edges(small[:30], list("abc") * 10, "E", {"note": ["x" * 1000] * 30})
        rows = engine.query(
            "MATCH (s:Small) OPTIONAL MATCH (s)-[r]->(b)"
            " RETURN s.n AS n, left(b.text, 1) AS letter, size(r.note) AS size ORDER BY n"
        )
    expected = [(n, "abc"[n % 3], 1000) for n in range(30)]
    assert [tuple(row.values()) for row in rows] == [*expected, (30, None, None)]


def test_wide_rows_and_long_strings_go_a_few_at_a_time(wheel):
    sums = ", ".join(f"sum(a.n + {number}) AS c{number}" for number in range(40))
    (row,) = wheel.query(f"MATCH (a:N) RETURN {sums}")
    assert list(row.values()) == [sum(range(NODES)) + number * NODES for number in range(40)]
    longest = "MATCH (a:N) RETURN max(size(a.text + $more + $more + $more)) AS size"
    assert wheel.query(longest, {"more": "x" * 1000}) == [{"size": 20 * len("n16999") + 3000}]


def test_an_error_on_a_server_has_its_place_in_the_text(engine):
    engine.add_nodes(labels="N", properties={"n": [1, 0]})
    found = []
    for optimize in (True, False):
        with pytest.raises(errors.InvalidArgument, match="division by zero") as raised:
            engine.query("MATCH (a:N)\nWHERE 1 / a.n > 0 RETURN a", optimize=optimize)
        found.append(raised.value.query)
    assert found[0] == found[1] and found[0].line == 2
    guarded = "MATCH (a:N) WHERE a.n = 0 OR 1 / a.n > 0 OR a.n > 1 / 0 RETURN count(a) AS c"
    assert engine.query(guarded) == [{"c": 2}]


def test_hits_keep_their_order_through_a_hop(engine):
    ids = [f"n{number}" for number in range(8)]
    engine.add_nodes(ids, "N", embeddings=[[1, number] for number in range(8)])
    engine.add_edges(ids[::-2], ids[::2], "E")
    rows = engine.query(
        "CALL db.vector.search('N', [1, 0], 4) YIELD node OPTIONAL MATCH (node)-->(next)"
        " RETURN elementId(node), elementId(next)"
    )
    found = [tuple(row.values()) for row in rows]
    assert found == [("n0", None), ("n1", "n6"), ("n2", None), ("n3", "n4")]


def test_servers_that_each_hold_some_shards_rank_as_one_does(four_shards, spread, tenant):
    words = [" ".join(f"w{row * step % 17}" for step in range(1 + row % 5)) for row in range(120)]
    vectors = [[row, 1 + row % 7] for row in range(120)]
    answers = []
    for deployment in (four_shards, spread):
        with GraphEngine(deployment.target, tenant=tenant) as engine:
            engine.add_nodes(map(str, range(120)), "Doc", {"text": words}, embeddings=vectors)
            engine.create_vector_index("Doc", 2, "l2")
            with engine.transaction() as tx:
                tx.update_node("5", {"text": "w3 w3 w4"})
                searches = [tx.fulltext_search("w3 w4"), tx.vector_search([50.1, 0], 5)]
            searches += [engine.fulltext_search(f"w{n} w0", limit=25) for n in range(17)]
            answers.append([[(hit.node_id, hit.score) for hit in hits] for hits in searches])
    assert answers[0] == answers[1] and answers[0][0][0][0] == "5"
