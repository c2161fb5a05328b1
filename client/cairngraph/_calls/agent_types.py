"""`engine.search.hybrid`, which gives `AgentType` nodes in the order in which they must work."""

from collections.abc import Mapping, Sequence
from typing import Final

from cairngraph._calls import arguments, reads, search
from cairngraph._calls.arguments import Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters
from cairngraph._calls.scope import Scope
from cairngraph._provenance_results import Record, node_record
from cairngraph.errors import NotFound, PermissionDenied

AGENT_TYPE: Final = "AgentType"
# Each leads from the agent that works later to the one that works earlier.
DEPENDS_ON: Final = "DEPENDS_ON"
FOLLOWS_IN_SEQUENCE: Final = "FOLLOWS_IN_SEQUENCE"


def hybrid(
    scope: Scope,
    query: str,
    node_types: Names = None,
    filters: Filters = None,
    limit: int | None = None,
    *,
    mode: search.Mode = "graph",
    timeout_seconds: float | None = None,
) -> Steps[list[Record]]:
    """Run `hybrid_search`, and return its nodes as `engine.nodes` does, best first.

    Each dict also has its hit's `score`, `passage` and `path`. A property with one of those names
    is under `properties`.

    In a search of `AgentType` alone, each also has the ids that its edges lead to, as `depends_on`
    and `follows_in_sequence`, and comes after those among the hits.
    """
    labels = arguments.names(node_types, "node_types")
    hits = yield from search.hybrid_search(
        scope, query, limit, labels, filters, mode, timeout_seconds=timeout_seconds
    )
    records: list[Record] = [
        node_record(hit.node) | {"score": hit.score, "passage": hit.passage, "path": hit.path}
        for hit in hits
    ]
    if labels != [AGENT_TYPE]:
        return records
    kinds = (DEPENDS_ON, FOLLOWS_IN_SEQUENCE)
    earlier = {}
    for record in records:
        try:
            near = yield from reads.traverse(
                scope, record["id"], kinds, timeout_seconds=timeout_seconds
            )
            edges = near.edges
        except (NotFound, PermissionDenied):  # deleted since, or the key reads no edges
            edges = []
        for kind in kinds:
            record[kind.lower()] = sorted({e.target_id for e in edges if e.edge_type == kind})
        earlier[record["id"]] = [edge.target_id for edge in edges]
    by_id = {record["id"]: record for record in records}
    return [by_id[agent_id] for agent_id in in_working_order(earlier)]


def in_working_order(earlier: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the keys, each after those that it names, and otherwise in the order given.

    In a cycle, one edge is ignored.
    """
    rank = {name: place for place, name in enumerate(earlier)}
    ordered, seen = [], set()
    pending = [(name, False) for name in reversed(rank)]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            ordered.append(name)
        elif name not in seen:
            seen.add(name)
            pending.append((name, True))
            before = sorted(rank.keys() & earlier[name], key=rank.__getitem__, reverse=True)
            pending += [(other, False) for other in before]
    return ordered
