"""Nodes that are created at the same moment travel together, and no caller can tell."""

import asyncio

from cairngraph import AsyncGraphEngine, Node, errors
from changes.reading import poll_all
from harness import metric


def add_at_once(deployment, tenant, calls):
    """Return the node or the error from `add_node` with each of `calls` as its arguments."""

    async def add_all():
        async with AsyncGraphEngine(deployment.target, tenant=tenant) as engine:
            adding = [engine.add_node(**arguments) for arguments in calls]
            return await asyncio.gather(*adding, return_exceptions=True)

    return asyncio.run(add_all())


def test_each_is_a_commit_of_its_own(deployment, engine, tenant):
    calls = [
        {"node_id": f"n{n}", "request_id": f"r{n}", "agent_metadata": {"agent_id": f"a{n % 2}"}}
        for n in range(300)
    ]
    nodes = add_at_once(deployment, tenant, calls)

    in_order = sorted(nodes, key=lambda node: node.timestamp)
    events, _ = poll_all(engine)
    assert [event.after for event in events] == in_order
    assert all(event.last_in_transaction for event in events)
    assert {e.entity_id: (e.request_id, e.agent_metadata) for e in events} == {
        call["node_id"]: (call["request_id"], call["agent_metadata"]) for call in calls
    }
    assert engine.count_nodes(as_of=in_order[99].timestamp) == 100
    assert len(engine.agents.get_contributions("a1", limit=1000)) == 150


def test_one_of_those_who_want_an_id_gets_it(deployment, engine, tenant):
    calls = [{"node_id": f"n{n % 5}", "properties": {"by": n}} for n in range(30)]
    results = add_at_once(deployment, tenant, calls)

    winners = [result for result in results if isinstance(result, Node)]
    assert sorted(node.node_id for node in winners) == [f"n{n}" for n in range(5)]
    assert sum(type(result) is errors.AlreadyExists for result in results) == 25
    assert [engine.get_node(node.node_id) for node in winners] == winners


def test_a_request_beside_its_own_repeat_is_applied_once(deployment, engine, tenant):
    calls = [{"request_id": f"r{n % 5}", "properties": {"n": n % 5}} for n in range(30)]
    nodes = add_at_once(deployment, tenant, calls)

    assert nodes == nodes[:5] * 6
    assert add_at_once(deployment, tenant, calls) == nodes
    assert engine.count_nodes() == 5


def test_a_constraint_holds_among_them(deployment, engine, tenant):
    engine.query("CREATE CONSTRAINT FOR (n:User) REQUIRE n.name IS UNIQUE")
    calls = [{"labels": [label], "properties": {"name": "ada"}} for label in ("User", "Note") * 10]
    results = add_at_once(deployment, tenant, calls)

    assert sum(type(result) is errors.ConstraintViolation for result in results) == 9
    assert [engine.count_nodes({"node_type": label}) for label in ("User", "Note")] == [1, 10]


def test_an_edge_does_not_overtake_its_ends(server, tenant):
    async def add_loops():
        async with AsyncGraphEngine(server.target, tenant=tenant) as engine:
            for name in "abcdefgh":
                await asyncio.gather(
                    engine.add_node(name), engine.add_edge(name, name, "LOOP", edge_id=name)
                )
            return await engine.count_edges()

    assert asyncio.run(add_loops()) == 8


def test_they_share_calls_to_the_shards(server, tenant):
    def calls_made():
        names = [f'cairngraph_node_calls_total{{operation="{x}"}}' for x in ("insert", "commit")]
        return sum(metric(server, name) for name in names)

    before = calls_made()
    add_at_once(server, tenant, [{"node_id": f"n{n}"} for n in range(320)])
    assert 0 < calls_made() - before < 160
