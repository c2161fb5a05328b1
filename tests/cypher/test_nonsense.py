"""Whatever a statement says, it gets an answer or an error of its own, and never an `Internal`."""

import random
import re

import pytest

from cairngraph import errors
from conformance import scenarios
from cypher.asking import table

STATEMENTS = 500
GRAPH = "CREATE (a:A {name: 'a', num: 1})-[:T {num: 2}]->(b:B {list: [1]})-[:T]->(a), (b)-[:R]->(b)"
VALUES = [
    *("null", "true", "0", "-1", "3", "9223372036854775807", "-9223372036854775808"),
    *("0.5", "-1e308", "0.0 / 0.0", "1.0 / 0.0", "''", "'day'", "'é\\u0000'", "'+01:00'", "$bytes"),
    *("[]", "[1, 2.5]", "[null, 'a', [n]]", "toVector([1, 0])", "n", "r", "p", "{}", "{year: 1}"),
    *("{year: 9223372036854775807, month: -1}", "{timezone: '../x'}", "{days: 1e300, hours: n}"),
    *("{date: date(), time: time(), timezone: 'Asia/Kolkata'}", "{epochSeconds: 1e30}"),
    *("date('+999999999-12-31')", "time('23:59-18:00')", "localtime()", "localdatetime('0001')"),
    *("datetime('-999999999-01-01T00:00[Europe/Oslo]')", "datetime()", "duration('P1M-1.5D')"),
    "duration({seconds: 9223372036854775807})",
]
FORMS = [
    *(f"a {sign} b" for sign in ["+", "-", "*", "/", "%", "^", "=", "<", "=~", "IN", "XOR"]),
    *("-a", "a[b]", "a[b..c]", "a.year", "a.epochMillis", "a.nanoseconds", "a:A", "a {.*, b}"),
    *("[x IN a WHERE b | c]", "CASE a WHEN b THEN c END", "COUNT { (a)-[*]->(b) }"),
    *("COUNT { ()-[a]->({num: b}) }", "COUNT { ()-[a*]->() }", "shortestPath((a)-[*]-(b))"),
    *(
        "COUNT { MATCH (x) WHERE x.num >= a AND x.name IN b }",
        "COUNT { UNWIND [a, b, c] AS x RETURN DISTINCT x ORDER BY x DESC }",
    ),
]
CLAUSES = [
    *("SET a.k = b", "SET a = b", "SET a += b", "SET a[b] = c", "SET a:L", "DETACH DELETE a, b"),
    *("CREATE (a)-[:T {k: b}]->(c)", "MERGE (a)-[:T {k: c}]-(b)", "MERGE ({k: a, embedding: b})"),
    *("FOREACH (x IN a | DELETE x)", "CALL db.vector.search(a, b, c) YIELD node"),
    "MATCH (x) WHERE elementId(x) IN a",
]


def survives(graph, statement):
    """Return whether it ran. The graph is left as it was."""
    tx = graph.transaction()
    try:
        tx.query(statement, {"bytes": b"\xff"}, timeout_seconds=20)
    except errors.Internal:
        pytest.fail(statement)
    except errors.CairnGraphError:
        return False
    finally:
        tx.rollback()
    return True


def test_any_values_in_any_function_operator_or_clause(graph):
    graph.query(GRAPH)
    draw, ran = random.Random(1), 0
    functions = [name for name, _ in table(graph, "SHOW FUNCTIONS")]
    for _ in range(STATEMENTS):
        call = f"{draw.choice(functions)}({', '.join('abc'[: draw.choice([1, 1, 1, 2, 2, 3])])})"
        endings = (
            f"RETURN {call}",
            f"RETURN {draw.choice(FORMS)}",
            f"{draw.choice(CLAUSES)} RETURN *",
        )
        # Out of a list, so that their types are known only when it runs.
        named = ", ".join(f"[{draw.choice(VALUES)}][0] AS {name}" for name in "abc")
        ran += survives(graph, f"MATCH p = (n:A)-[r]->() WITH {named} {draw.choice(endings)}")
    assert ran > STATEMENTS / 20


def test_statements_of_the_tck_with_words_changed(graph, test_data):
    graph.query(GRAPH)
    draw, ran = random.Random(1), 0
    kit = scenarios.load(test_data / "opencypher-tck", lambda path: "clauses" in path.parts)
    texts = [step.query for each in kit for step in each.steps if step.text == "executing query:"]
    statements = [re.findall(r"'[^']*'|\w+|\s+|.", text) for text in texts]
    for _ in range(STATEMENTS):
        words, other = draw.choice(statements)[:], draw.choice(statements)
        if draw.random() < 0.5:
            words[draw.randrange(len(words))] = draw.choice(words)
        else:
            first, second = "".join(words), "".join(other)
            joined = draw.choice(
                ["{} {}", "{} CALL (*) {{ {} }} RETURN *", "{} RETURN COUNT {{ {} }}"]
            )
            words = [
                joined.format(
                    draw.choice([first.replace("RETURN", "WITH"), first.partition("RETURN")[0]]),
                    second,
                )
            ]
        ran += survives(graph, "".join(words))
    assert ran > STATEMENTS / 20
