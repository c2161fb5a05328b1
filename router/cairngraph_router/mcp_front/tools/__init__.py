"""Every tool, and the profiles that a caller can choose. A docstring here is read by a model."""

from typing import Final

from cairngraph_router.mcp_front.tool import Tool
from cairngraph_router.mcp_front.tools import (
    analytics,
    claims,
    entities,
    journeys,
    memory,
    queries,
    retrieval,
)

TOOLS: Final = {
    declared.name: declared
    for module in (queries, entities, analytics, claims, retrieval, journeys, memory)
    for declared in vars(module).values()
    if isinstance(declared, Tool)
}
_STARTER: Final = (
    *("graph.schema", "graph.query", "graph.traverse", "graph.get_node", "graph.add_node"),
    *("graph.update_node", "graph.add_edge", "rag.hybrid_query", "data.ingest_file"),
    *("memory.history", "memory.search"),
)
PROFILES: Final = {"full": TOOLS, "starter": {name: TOOLS[name] for name in _STARTER}}
