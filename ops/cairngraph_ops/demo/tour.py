"""The story that runs the same on the embedded server and on a cluster."""

from collections.abc import Iterable
from typing import Final

from cairngraph import GraphEngine, Node, errors
from cairngraph_ops.demo.estate import RUNBOOKS, SERVICES, embed
from cairngraph_ops.demo.narrator import Narrator

_ALERT: Final = "connection pool exhausted, queries wait"


def take_tour(engine: GraphEngine, narrator: Narrator) -> None:
    _write_estate(engine, narrator)
    opened_at = _open_incident(engine, narrator)
    _filter(engine, narrator)
    _traverse(engine, narrator)
    _search(engine, narrator)
    _look_back(engine, narrator, opened_at)


def _write_estate(engine: GraphEngine, narrator: Narrator) -> None:
    narrator.step(
        "Write a shop's services, what each depends on, and its runbooks",
        'engine.add_node("payments", ["Service"], {"tier": 1, "status": "healthy"})',
        'engine.add_edge("payments", "orders-db", "DEPENDS_ON")',
    )
    for service in SERVICES:
        engine.add_node(service.name, ["Service"], {"tier": service.tier, "status": "healthy"})
    for service in SERVICES:
        for dependency in service.depends_on:
            engine.add_edge(service.name, dependency, "DEPENDS_ON")
    for book in RUNBOOKS:
        engine.add_node(book.name, ["Runbook"], {"text": book.text}, embedding=embed(book.text))
        engine.add_edge(book.name, book.covers, "COVERS")
    narrator.result(f"{engine.count_nodes()} nodes and {engine.count_edges()} edges")


def _open_incident(engine: GraphEngine, narrator: Narrator) -> int | None:
    narrator.step(
        "An alert fires. Open an incident in one transaction",
        "with engine.transaction() as tx:",
        '    tx.add_node("incident-1", ["Incident"], {"alert": alert})',
        '    tx.add_edge("incident-1", "orders-db", "AFFECTS")',
        '    tx.update_node("orders-db", {"status": "degraded"})',
    )
    with engine.transaction() as tx:
        tx.add_node("incident-1", ["Incident"], {"alert": _ALERT})
        tx.add_edge("incident-1", "orders-db", "AFFECTS")
        tx.update_node("orders-db", {"status": "degraded"})
    narrator.result(f"committed together: orders-db is {_status(engine)}")
    return tx.commit_timestamp


def _filter(engine: GraphEngine, narrator: Narrator) -> None:
    narrator.step(
        "Filter: which important services are unwell?",
        'engine.query(filters={"node_type": "Service", "status": "degraded", "tier": {"$lte": 2}})',
    )
    found = engine.query(
        filters={"node_type": "Service", "status": "degraded", "tier": {"$lte": 2}}
    )
    narrator.result(_names(found.nodes))


def _traverse(engine: GraphEngine, narrator: Narrator) -> None:
    narrator.step(
        "Traverse: what depends on it, at any remove?",
        'engine.traverse("orders-db", "DEPENDS_ON", "inbound", max_hops=3)',
    )
    narrator.result(_names(engine.traverse("orders-db", "DEPENDS_ON", "inbound", max_hops=3).nodes))


def _search(engine: GraphEngine, narrator: Narrator) -> None:
    narrator.step(
        "Vector search: which runbook is most like the alert? (embed() only counts words)",
        f'engine.vector_search(embed("{_ALERT}"), k=2, label="Runbook")',
    )
    for hit in engine.vector_search(embed(_ALERT), k=2, label="Runbook"):
        narrator.result(f"{hit.score:.2f}  {hit.node_id}: {hit.node.properties['text']}")


def _look_back(engine: GraphEngine, narrator: Narrator, opened_at: int | None) -> None:
    narrator.step(
        "Fix it, then read the past",
        'engine.update_node("orders-db", {"status": "healthy"})',
        'engine.get_node("orders-db", as_of=tx.commit_timestamp)',
    )
    engine.update_node("orders-db", {"status": "healthy"})
    narrator.result(f"{_status(engine)} now, {_status(engine, opened_at)} as of the incident")


def _status(engine: GraphEngine, as_of: int | None = None) -> str:
    node = engine.get_node("orders-db", as_of=as_of)
    if node is None:
        raise errors.Internal("The demo wrote orders-db, and cannot read it back")
    return str(node.properties["status"])


def _names(nodes: Iterable[Node]) -> str:
    return ", ".join(node.node_id for node in nodes)
