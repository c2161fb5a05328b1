"""Every scenario of the kit passes, on 1 shard and on 4, but for those in failures.txt."""

import pytest

from cairngraph import GraphEngine
from conformance import runner, scenarios
from conformance.scenarios import Scenario, Step


@pytest.fixture(scope="module")
def kit(test_data):
    return test_data / "opencypher-tck"


@pytest.fixture(scope="module")
def all_scenarios(kit):
    found = scenarios.load(kit)
    assert len({scenario.name for scenario in found}) == len(found) == 3897
    return found


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("shards", [1, 4])
def test_only_the_known_failures_fail(kit, all_scenarios, shards):
    failures, known = runner.run(kit, all_scenarios, shards=shards), scenarios.known_failures()

    new = [f"{name}: {failure}" for name, failure in failures.items() if name not in known]
    assert not new, f"{len(new)} more fail:\n" + "\n".join(new[:40])
    fixed = sorted(known - failures.keys())
    assert not fixed, f"these pass now, so take them out of failures.txt: {fixed}"
    assert len(failures) <= 0.05 * len(all_scenarios)


ANY_ORDER, IN_ORDER = "the result should be, in any order:", "the result should be, in order:"


@pytest.mark.parametrize(
    ("query", "claim", "table"),
    [
        ("RETURN 1 AS x", ANY_ORDER, [["x"], ["1.0"]]),
        ("RETURN 1 AS x", ANY_ORDER, [["x"], ["true"]]),
        ("RETURN 1 AS x", ANY_ORDER, [["y"], ["1"]]),
        ("RETURN 1 AS x", ANY_ORDER, [["x"], ["1"], ["1"]]),
        ("RETURN 1 AS x", "the result should be empty", []),
        ("RETURN [1, 2] AS x", ANY_ORDER, [["x"], ["[2, 1]"]]),
        ("UNWIND [1, 2] AS x RETURN x", IN_ORDER, [["x"], ["2"], ["1"]]),
        ("CREATE p = (:A)-[:T]->(:B) RETURN p", ANY_ORDER, [["p"], ["<(:A)<-[:T]-(:B)>"]]),
        ("CREATE (n:A {k: 1}) RETURN n", ANY_ORDER, [["n"], ["(:A {k: 2})"]]),
        ("CREATE ()", "no side effects", []),
        ("CREATE (:A)", "the side effects should be:", [["+nodes", "1"]]),
        ("RETURN 1", "a SyntaxError should be raised at any time: *", []),
        ("RETURN x", "a TypeError should be raised at compile time: UndefinedVariable", []),
        ("RETURN x", "a SyntaxError should be raised at runtime: UndefinedVariable", []),
        ("RETURN x", "a SyntaxError should be raised at compile time: UnknownFunction", []),
    ],
)
def test_the_runner_notices_a_false_claim(server, tenant, query, claim, table):
    scenario = Scenario("", "", (Step("executing query:", query, ()), Step(claim, "", table)))
    with (
        GraphEngine(server.target, tenant=tenant) as engine,
        pytest.raises(runner.Mismatch, match=r"^(?!it raised)"),
    ):
        runner.Player(engine, optimize=True).play(scenario)
