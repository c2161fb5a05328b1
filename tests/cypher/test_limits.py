"""A runaway statement is stopped, and meanwhile others are answered."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cairngraph import errors, limits
from cypher.asking import column, refusal, table, value
from harness import calls_in_flight, eventually

MIB = 1024 * 1024
MANY = "range(1, 100000)"
COUNTLESS = "UNWIND range(1, 1000000000000) AS i"
RUNAWAYS = {
    "rows": f"{COUNTLESS} RETURN count(*)",
    "filtered rows": f"{COUNTLESS} WITH i WHERE i < 0 RETURN i",
    "products": "MATCH (a), (b), (c), (d), (e), (f), (g), (h), (i), (j) RETURN max(a.i + j.i)",
    "trails": "MATCH p = ()-[*]->() WHERE length(p) < 0 RETURN p",
    "trails too short": "MATCH p = ()-[*1000..]->() RETURN p",
    "shortest": "MATCH p = shortestPath((:N {i: 1})-[*]-(:N {i: 2})) WHERE length(p) < 0 RETURN p",
    "quantifiers": f"RETURN any(a IN {MANY} WHERE any(b IN {MANY} WHERE a + b < 0))",
    "reduce": f"RETURN reduce(s = 0, a IN {MANY} | reduce(t = s, b IN {MANY} | b))",
    "subquery": f"RETURN COUNT {{ {COUNTLESS} RETURN i }}",
    "writes": f"MATCH (n) FOREACH (a IN {MANY} | FOREACH (b IN range(1, 999) | SET n.i = b))",
}


@pytest.mark.parametrize("statement", RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_shares_the_router_and_stops_at_its_deadline(server, graph, statement):
    graph.query("UNWIND range(1, 15) AS i CREATE (:N {i: i})")
    graph.query("MATCH (a), (b) CREATE (a)-[:R]->(b)")
    with ThreadPoolExecutor(1) as pool:
        runaway = pool.submit(refusal, graph, statement, timeout_seconds=1)
        while not runaway.done():  # one that kept the loop to itself would never let these in
            assert value(graph, "MATCH (n:N) RETURN sum(n.i)") == 120
    assert isinstance(runaway.result(), errors.DeadlineExceeded | errors.OutcomeUnknown)
    eventually(lambda: calls_in_flight(server) == 0)
    assert value(graph, "MATCH (n:N) RETURN sum(n.i)") == 120


def test_a_statement_is_cancelled_while_it_computes(server, graph):
    statement = f"{COUNTLESS} WITH i WHERE i <= 5000 RETURN i"
    with graph.query_stream(statement, timeout_seconds=3600) as stream:
        assert next(stream) == {"i": 1}
        assert calls_in_flight(server) == 1
    eventually(lambda: calls_in_flight(server) == 0)


@pytest.mark.parametrize(
    "statement",
    [
        f"{COUNTLESS} RETURN collect(i)",
        f"{COUNTLESS} RETURN i ORDER BY -i",
        f"{COUNTLESS} WITH DISTINCT i RETURN count(*)",
        f"{COUNTLESS} RETURN i, count(*)",
        f"{COUNTLESS} RETURN count(DISTINCT i)",
        f"{COUNTLESS} CREATE ()",
        f"RETURN COLLECT {{ {COUNTLESS} RETURN i }}",
        f"RETURN [a IN {MANY} | range(1, a)]",
        "RETURN size(reduce(s = 'x', i IN range(1, 100) | s + s))",
        "RETURN size(reduce(x = [1], i IN range(1, 60) | [x, x]))",
        f"WITH {MANY} AS a WITH a, a + 1 AS b WITH a, b, b + 1 AS c RETURN size(c)",
    ],
)
def test_a_statement_is_held_to_its_memory(graph, statement):
    error = refusal(graph, statement, memory_limit_bytes=8 * MIB)
    assert isinstance(error, errors.ResourceExhausted)
    assert error.query.code == "MemoryLimitExceeded"


def test_what_streams_needs_little_memory(graph):
    graph.query(
        "CREATE (h:Hub) WITH h UNWIND range(1, 400) AS i CREATE (h)-[:R]->(:N {text: $t})",
        {"t": "x" * 9000},
    )
    rows = "UNWIND range(1, 50000) AS i"
    for statement, expected in [
        (f"{rows} RETURN i ORDER BY i DESC LIMIT 2", [50000, 49999]),
        (f"{rows} RETURN count(DISTINCT toString(i % 10))", [10]),
        (f"{COUNTLESS} RETURN i SKIP 1 LIMIT 2", [2, 3]),
        ("UNWIND range(1, 300) AS i RETURN sum(size(range(1, 5000 + i % 2)))", [1_500_150]),
        ("RETURN size(reduce(s = '', i IN range(1, 5000) | s + 'x'))", [5000]),
        ("MATCH (:Hub)-->(n) RETURN sum(size(toUpper(n.text)))", [3_600_000]),
        ("WITH range(1, 2000) AS xs UNWIND xs AS x WITH * ORDER BY x RETURN count(xs)", [2000]),
    ]:
        assert column(graph, statement, memory_limit_bytes=2 * MIB) == expected, statement


def test_large_statements_share_one_allowance_and_small_ones_still_run(server, graph):
    # One string, which counts each time that it is collected, and then a stream to pause in.
    large = f"""
        UNWIND range(1, 1200) AS _ WITH collect($text) AS texts
        WITH size(texts) AS n {COUNTLESS} RETURN n
    """
    given, options = {"text": "x" * MIB}, {"memory_limit_bytes": limits.QUERY_MEMORY_MAX_BYTES}
    with ExitStack() as streams:
        streams.enter_context(graph.query_stream(large, given, **options))
        with pytest.raises(errors.Overloaded):
            graph.query(f"{large} LIMIT 1", given, timeout_seconds=3, **options)
        assert value(graph, "UNWIND range(1, 1000) AS i RETURN size(collect(i))") == 1000
    assert value(graph, f"{large} LIMIT 1", given, **options) == 1200


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("RETURN 1" + " " * MIB, "at most 1 MiB"),
        ("RETURN " + "(" * 5000 + "1" + ")" * 5000, "nested more than 100"),
        ("RETURN " + "1 + " * 5000 + "1", "nested more than 100"),
        ("CALL { " * 500 + "CREATE ()" + " }" * 500, "nested more than 100"),
        ("WITH 1 AS x " * 2000 + "RETURN x", "2,000 clauses"),
        ("MATCH ()" + "-->()" * 128 + " RETURN 1", "at most 256"),
        ("CREATE ()" + ", ()" * 10_000, "at most 10,000"),
        ("RETURN range(0, 2000000)", "2,000,000 items"),
        ("RETURN size(reduce(s = 'x', i IN range(1, 25) | s + s))", "16,777,216 characters"),
        ("RETURN size(reduce(x = [], i IN range(1, 99) | [x]))", "at most 64 deep"),
        ("RETURN reduce(x = [], i IN range(1, 45) | [x])", "at most 45 deep"),
        ("WITH reduce(s = 'x', i IN range(1, 23) | s + s) AS s RETURN s, s AS t", "16 MiB"),
        (f"RETURN 'a' =~ '{'a' * 4097}'", "4,096 characters"),
    ],
    ids=lambda text: text[:24],
)
def test_what_is_past_a_limit_is_refused(graph, statement, words):
    assert words in refusal(graph, statement).message


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("RETURN " + "1 + " * 97 + "1", 98),
        ("RETURN " + "NOT " * 98 + "true", True),
        ("RETURN " + "abs(" * 48 + "-1" + ")" * 48, 1),
        ("RETURN " + "CASE WHEN true THEN " * 98 + "1" + " END" * 98, 1),
        ("RETURN " + "COUNT { RETURN " * 24 + "1" + " }" * 24, 1),
        ("CALL { " * 32 + "RETURN 1 AS x" + " } RETURN x" * 32, 1),
        ("WITH 0 AS x " + "WITH x + 1 AS x " * 1998 + "RETURN x", 1998),
        ("MATCH ()" + "-->()" * 127 + " RETURN count(*)", 0),
        ("UNWIND [" + "{a: [1]}, " * 2000 + "null] AS m RETURN sum(m.a[0])", 2000),
        (f"RETURN '{'a' * 5000}!' =~ '(a+)+(a|aa)*'", False),
    ],
    ids=lambda text: str(text)[:24],
)
def test_what_is_just_within_the_limits_runs(graph, statement, expected):
    assert table(graph, statement) == [(expected,)]
    assert graph.query(f"EXPLAIN {statement}").plan


@pytest.mark.parametrize("verb", ["CREATE", "MERGE"])
def test_a_value_counts_for_each_row_that_is_to_store_it(graph, verb):
    statement = f"UNWIND range(1, 100) AS i {verb} ({{text: $text}})"
    error = refusal(graph, statement, {"text": ["x" * MIB]}, memory_limit_bytes=8 * MIB)
    assert error.query.code == "MemoryLimitExceeded"


def test_the_values_that_a_writing_statement_searches_for_are_bounded(graph):
    statement = "UNWIND range(1, 40) AS i CALL (i) { MATCH (n {text: $text + i}) DELETE n }"
    error = refusal(graph, statement, {"text": "x" * MIB})
    assert isinstance(error, errors.ResourceExhausted)
    assert "32 MiB of values" in error.message


def test_the_answers_that_an_open_transaction_keeps_are_bounded(graph):
    statement = "CREATE () WITH 1 AS one UNWIND range(1, 60) AS i RETURN $text"
    with pytest.raises(errors.Conflict, match="256 MiB"), graph.transaction() as tx:
        for _ in range(5):
            tx.query(statement, {"text": "x" * MIB})


def test_a_list_counts_once_however_many_nested_writes_use_it(graph):
    statement = """
        WITH range(1, 15000) AS xs
        FOREACH (a IN [xs[0]] | FOREACH (b IN [xs[1]] | CREATE (:N {i: a + b + xs[2]})))
    """
    graph.query(statement, memory_limit_bytes=MIB + MIB // 2)
    assert value(graph, "MATCH (n:N) RETURN n.i") == 6


def test_records_loaded_into_a_held_list_are_let_go_or_else_counted(graph):
    for _ in range(2):
        graph.query(
            "UNWIND range(1, 200) AS i CREATE (:Hub)-[:R]->(:N {text: $text})",
            {"text": "x" * 100_000},
        )
    read = "MATCH (:Hub)-->(n) WITH collect(n) AS ns UNWIND ns + ns AS n"
    read += " WITH sum(size(n.text)) AS total"
    options = {"memory_limit_bytes": 16 * MIB, "optimize": False}
    assert value(graph, f"{read} RETURN total", **options) == 80_000_000
    error = refusal(graph, f"{read} CREATE ()", **options)
    assert error.query.code == "MemoryLimitExceeded"
